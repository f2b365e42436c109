#include "prim/reduce/ctc.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/kernel.h"
#include "cpu/read_once.h"
#include "cpu/scratch.h"
#include "cpu/simd/functions.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

enum : uint8_t { kLogProbs, kLabels, kLosses, kAlpha, kGradient };

void check_labels(const Launch& launch) {
  const int64_t classes = launch[kLogProbs].shape[2];
  for (const prim::Ctc::Sequence& sequence : launch.as<prim::Ctc>().sequences) {
    for (const int64_t label :
         std::span(data<int64_t>(launch[kLabels]) + sequence.first_label, sequence.labels)) {
      if (label < 0 || label >= classes) {
        index_fault("The label {} in targets is outside the valid range [0, {}).", label, classes);
      }
    }
  }
}

// One sequence. Its states are its labels, with a blank before, between and after them.
template <class T>
class Lattice {
 public:
  Lattice(const Launch& launch, int64_t index)
      : launch_(launch),
        ctc_(launch.as<prim::Ctc>()),
        index_(index),
        steps_(ctc_.sequences[index].steps),
        states_(2 * ctc_.sequences[index].labels + 1),
        labels_(data<int64_t>(launch[kLabels]) + ctc_.sequences[index].first_label),
        pitch_(launch[kAlpha].shape[2]),
        alpha_(data<T>(launch[kAlpha]) + index * launch[kAlpha].shape[1] * pitch_),
        terms_(3 * states_) {}

  void run() const {
    std::fill_n(alpha_, launch_[kAlpha].shape[1] * pitch_, kNever);
    const T loss = forward();
    data<T>(launch_[kLosses])[index_] = loss;
    if (!launch_[kGradient].present()) return;
    const bool impossible = loss == -kNever;
    const T nothing = impossible && !ctc_.zero_infinity ? std::numeric_limits<T>::quiet_NaN() : 0;
    for (int64_t time = impossible ? 0 : steps_; time < launch_[kGradient].shape[0]; ++time) {
      std::fill_n(row(kGradient, time), launch_[kGradient].shape[2], time < steps_ ? nothing : 0);
    }
    if (!impossible) backward(loss);
  }

 private:
  static constexpr T kNever = -std::numeric_limits<T>::infinity();

  int64_t class_of(int64_t state) const {
    return state % 2 == 0 ? ctc_.blank : read_within(labels_[state / 2], 0, launch_[kLogProbs].shape[2] - 1);
  }

  T* row(size_t operand, int64_t time) const {
    const Dims& shape = launch_[operand].shape;
    return data<T>(launch_[operand]) + (time * shape[1] + index_) * shape[2];
  }

  void apply(Function function, T* to, const T* from, int64_t count) const {
    const void* argument = from;
    block_function(function, launch_[kLogProbs].dtype)(to, &argument, count);
  }

  // Sums, as logarithms, the ways into each state from those that lie 0, 1 and 2 along `direction`.
  void merge(const T* from, int64_t direction, T* to) const {
    T* stays = terms_.get();
    T* moves = stays + states_;
    T* skips = moves + states_;
    for (int64_t state = 0; state < states_; ++state) {
      const int64_t near = state + direction;
      const int64_t far = near + direction;
      const T move = near >= 0 && near < states_ ? from[near] : kNever;
      const T skip = far >= 0 && far < states_ && class_of(far) != class_of(state) ? from[far] : kNever;
      to[state] = std::max({from[state], move, skip, std::numeric_limits<T>::lowest()});
      stays[state] = from[state] - to[state];
      moves[state] = move - to[state];
      skips[state] = skip - to[state];
    }
    apply(Function::exp, stays, stays, 3 * states_);
    for (int64_t state = 0; state < states_; ++state) stays[state] += moves[state] + skips[state];
    apply(Function::log, stays, stays, states_);
    for (int64_t state = 0; state < states_; ++state) to[state] += stays[state];
  }

  void emit(int64_t time, T* variables) const {
    const T* scores = row(kLogProbs, time);
    for (int64_t state = 0; state < states_; ++state) variables[state] += scores[class_of(state)];
  }

  T forward() const {
    if (steps_ == 0) return states_ == 1 ? 0 : -kNever;
    std::fill_n(alpha_, std::min<int64_t>(states_, 2), T{});
    for (int64_t time = 0; time < steps_; ++time) {
      if (time > 0) merge(alpha_ + (time - 1) * pitch_, -1, alpha_ + time * pitch_);
      emit(time, alpha_ + time * pitch_);
    }
    const T* end = alpha_ + (steps_ - 1) * pitch_ + states_;
    const T on_label = states_ > 1 ? end[-2] : kNever;
    const T top = std::max({end[-1], on_label, std::numeric_limits<T>::lowest()});
    return -(top + std::log(std::exp(end[-1] - top) + std::exp(on_label - top)));
  }

  // Here beta leaves out its own step's score, which alpha has.
  void backward(T loss) const {
    const Scratch<T> beta(states_);
    const Scratch<T> other(states_);
    for (int64_t state = 0; state < states_; ++state) beta[state] = state + 2 >= states_ ? 0 : kNever;
    for (int64_t time = steps_ - 1; time >= 0; --time) {
      T* gradient = row(kGradient, time);
      apply(Function::exp, gradient, row(kLogProbs, time), launch_[kLogProbs].shape[2]);
      for (int64_t state = 0; state < states_; ++state)
        other[state] = alpha_[time * pitch_ + state] + beta[state] + loss;
      apply(Function::exp, other.get(), other.get(), states_);
      for (int64_t state = 0; state < states_; ++state) gradient[class_of(state)] -= other[state];
      std::copy_n(beta.get(), states_, other.get());
      emit(time, other.get());
      merge(other.get(), 1, beta.get());
    }
  }

  const Launch& launch_;
  const prim::Ctc& ctc_;
  int64_t index_;
  int64_t steps_;
  int64_t states_;
  const int64_t* labels_;
  int64_t pitch_;
  T* alpha_;
  Scratch<T> terms_;
};

class CtcKernel final : public Kernel {
  bool may_fault(const Launch& /*launch*/) const override { return true; }

  void run(const Launch& launch) const override {
    check_labels(launch);
    const Dims& shape = launch[kAlpha].shape;
    parallel_for(shape[0], 64 * shape[1] * shape[2], [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        launch[kLogProbs].dtype == DType::f64 ? Lattice<double>(launch, index).run()
                                              : Lattice<float>(launch, index).run();
      }
    });
  }
};

const Registration<prim::Ctc, CtcKernel> kCtc;

}  // namespace
}  // namespace foothill::cpu
