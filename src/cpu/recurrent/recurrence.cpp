// A step is a product with weights that were packed once, and one pass over the gates.
#include "prim/recurrent/recurrence.h"

#include <algorithm>

#include "cpu/gemm/gemm.h"
#include "cpu/kernel.h"
#include "cpu/simd/targets.h"
#include "cpu/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/recurrence.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

using prim::Cell;
using Forward = prim::Recurrence;
using Backward = prim::RecurrenceGrad;

class Layer {
 public:
  // `sequences` is [T, B, ...].
  Layer(const Launch& launch, const prim::RecurrenceParams& params, const View& sequences, bool is_forward)
      : params(params),
        steps(sequences.shape[0]),
        batch(sequences.shape[1]),
        size(launch[Forward::kWeights].shape[1]),
        width(launch[Forward::kWeights].shape[0]),
        live_(data<uint8_t>(launch[Forward::kLive])),
        weights_(is_forward ? size : width, is_forward ? width : size,
                 {data(launch[Forward::kWeights]), size, is_forward, launch[Forward::kWeights].dtype,
                  params.precision}) {}

  int64_t time_of(int64_t step) const { return params.reversed ? steps - 1 - step : step; }
  // Of one [T, B, H] tensor in a stack.
  int64_t plane() const { return steps * batch * size; }

  // Sequences do not meet, so each thread takes some through all steps. Too few share each step's product.
  void for_sequences(FunctionRef<void(int64_t first, int64_t count)> body) const {
    constexpr int64_t kLeastSequences = 6;
    const int64_t each = std::max(kLeastSequences, ceil_div(batch, thread_count()));
    parallel_parts(ceil_div(batch, each),
                   [&](int64_t part) { body(part * each, std::min(each, batch - part * each)); });
  }

  void multiply(int64_t rows, const float* a, int64_t stride, Accumulator<float> c) const {
    weights_.multiply(rows, {a, stride, false, DType::f32, params.precision}, c);
  }

  HWY_INLINE Floats where_live(int64_t at, int64_t count, Floats values, Floats otherwise) const {
    if (live_ == nullptr) return values;
    const hn::RebindToUnsigned<FloatTag> words;
    const auto flags = hn::PromoteTo(words, hn::LoadN(hn::Rebind<uint8_t, FloatTag>(), live_ + at, count));
    return hn::IfThenElse(hn::RebindMask(kTag, hn::Eq(flags, hn::Zero(words))), otherwise, values);
  }

  const prim::RecurrenceParams& params;
  const int64_t steps;
  const int64_t batch;
  const int64_t size;
  const int64_t width;

 private:
  const uint8_t* live_;
  PackedFactor weights_;
};

// One sequence's step. `place` is its offset in a [T, B, H] tensor, and its states before lie `apart`.
void step_forward(const Layer& layer, const float* input, const float* hidden, const float* before,
                  int64_t apart, int64_t place, float* states, float* gates) {
  const int64_t size = layer.size;
  const int64_t plane = layer.plane();
  for_vectors(size, [&](int64_t at, int64_t count) FOOTHILL_LANES {
    const auto block = [&](const float* row, int index)
                           FOOTHILL_LANES { return load(row + index * size + at, count); };
    const auto sum = [&](int index)
                         FOOTHILL_LANES { return hn::Add(block(input, index), block(hidden, index)); };
    const auto gate = [&](int index, Floats value) FOOTHILL_LANES {
      if (gates != nullptr) store(value, gates + index * plane + place + at, count);
      return value;
    };
    const auto assign = [&](int index, Floats value) FOOTHILL_LANES {
      store(layer.where_live(place + at, count, value, load(before + index * apart + at, count)),
            states + index * plane + place + at, count);
    };
    const Floats first = gate(0, sigmoid_lanes(sum(0)));
    const Floats second = gate(1, sigmoid_lanes(sum(1)));
    if (layer.params.cell == Cell::lstm) {
      const Floats c =
          hn::MulAdd(second, load(before + apart + at, count), hn::Mul(first, gate(2, tanh_lanes(sum(2)))));
      assign(0, hn::Mul(gate(3, sigmoid_lanes(sum(3))), gate(4, tanh_lanes(c))));
      assign(1, c);
    } else {
      const Floats n = gate(2, tanh_lanes(hn::MulAdd(first, gate(3, block(hidden, 2)), block(input, 2))));
      assign(0, hn::MulAdd(second, hn::Sub(load(before + at, count), n), n));
    }
  });
}

HWY_INLINE Floats sigmoid_derivative(Floats y) { return hn::Mul(y, hn::Sub(splat(1), y)); }
HWY_INLINE Floats tanh_derivative(Floats y) { return hn::NegMulAdd(y, y, splat(1)); }

// Leaves out of `carried` what comes through the weights.
void step_backward(const Layer& layer, const Launch& launch, int64_t row, float* carried) {
  const int64_t size = layer.size;
  const int64_t plane = layer.plane();
  const int64_t place = row * size;
  const float* gates = data<float>(launch[Backward::kGates]) + place;
  const float* befores = data<float>(launch[Backward::kBefore]) + place;
  const float* dy = data<float>(launch[Backward::kDy]);
  float* of_input = data<float>(launch[Backward::kOfInput]);
  float* of_hidden = data<float>(launch[Backward::kOfHidden]);
  for_vectors(size, [&](int64_t at, int64_t count) FOOTHILL_LANES {
    const auto gate = [&](int index) FOOTHILL_LANES { return load(gates + index * plane + at, count); };
    const auto write = [&](float* to, int index, Floats value) FOOTHILL_LANES {
      store(value, to + row * layer.width + index * size + at, count);
      return value;
    };
    const auto carry = [&](float* state, Floats value) FOOTHILL_LANES {
      store(layer.where_live(place + at, count, value, load(state + at, count)), state + at, count);
    };
    const Floats before = load(befores + at, count);
    const Floats given = dy == nullptr ? splat(0) : load(dy + place + at, count);
    const Floats dh =
        layer.where_live(place + at, count, hn::Add(load(carried + at, count), given), splat(0));
    if (layer.params.cell == Cell::lstm) {
      float* of_c = carried + layer.batch * size;
      const Floats dc = layer.where_live(place + at, count, load(of_c + at, count), splat(0));
      const Floats total = hn::MulAdd(hn::Mul(dh, gate(3)), tanh_derivative(gate(4)), dc);
      write(of_input, 0, hn::Mul(hn::Mul(total, gate(2)), sigmoid_derivative(gate(0))));
      write(of_input, 1, hn::Mul(hn::Mul(total, before), sigmoid_derivative(gate(1))));
      write(of_input, 2, hn::Mul(hn::Mul(total, gate(0)), tanh_derivative(gate(2))));
      write(of_input, 3, hn::Mul(hn::Mul(dh, gate(4)), sigmoid_derivative(gate(3))));
      carry(carried, splat(0));
      carry(of_c, hn::Mul(total, gate(1)));
    } else {
      const Floats dn =
          write(of_input, 2, hn::Mul(hn::Mul(dh, hn::Sub(splat(1), gate(1))), tanh_derivative(gate(2))));
      write(of_hidden, 0, write(of_input, 0, hn::Mul(hn::Mul(dn, gate(3)), sigmoid_derivative(gate(0)))));
      write(of_hidden, 1,
            write(of_input, 1, hn::Mul(hn::Mul(dh, hn::Sub(before, gate(2))), sigmoid_derivative(gate(1)))));
      write(of_hidden, 2, hn::Mul(dn, gate(0)));
      carry(carried, hn::Mul(dh, gate(1)));
    }
  });
}

}  // namespace

void run_forward(const Launch& launch) {
  const Layer layer(launch, launch.as<Forward>(), launch[Forward::kProjections], true);
  const float* bias = data<float>(launch[Forward::kBias]);
  float* states = data<float>(launch[Forward::kStates]);
  layer.for_sequences([&](int64_t first, int64_t count) {
    const Scratch<float> hidden(count * layer.width);
    const float* before = data<float>(launch[Forward::kInitial]) + first * layer.size;
    int64_t apart = layer.batch * layer.size;
    for (int64_t step = 0; step < layer.steps; ++step) {
      for (int64_t i = 0; bias != nullptr && i < count; ++i)
        std::copy_n(bias, layer.width, &hidden[i * layer.width]);
      layer.multiply(count, before, layer.size, {hidden.get(), layer.width, bias != nullptr});
      const int64_t row = layer.time_of(step) * layer.batch + first;
      for (int64_t i = 0; i < count; ++i) {
        step_forward(layer, data<float>(launch[Forward::kProjections]) + (row + i) * layer.width,
                     &hidden[i * layer.width], before + i * layer.size, apart, (row + i) * layer.size, states,
                     data<float>(launch[Forward::kGates]));
      }
      before = states + row * layer.size;
      apart = layer.plane();
    }
  });
}

void run_backward(const Launch& launch) {
  const Layer layer(launch, launch.as<Backward>(), launch[Backward::kOfInput], false);
  const float* of_hidden =
      data<float>(launch[layer.params.cell == Cell::lstm ? Backward::kOfInput : Backward::kOfHidden]);
  layer.for_sequences([&](int64_t first, int64_t count) {
    float* carried = data<float>(launch[Backward::kCarried]) + first * layer.size;
    for (int64_t step = layer.steps - 1; step >= 0; --step) {
      const int64_t row = layer.time_of(step) * layer.batch + first;
      for (int64_t i = 0; i < count; ++i) step_backward(layer, launch, row + i, carried + i * layer.size);
      layer.multiply(count, of_hidden + row * layer.width, layer.width, {carried, layer.size, true});
    }
  });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {
namespace {

HWY_EXPORT(run_forward);
HWY_EXPORT(run_backward);

class RecurrenceKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    const auto is_wide = [](const Operand& operand) {
      return operand.view.present() && operand.view.dtype == DType::f64;
    };
    return std::ranges::any_of(launch.operands, is_wide) ? "fp64" : "";
  }

  void run(const Launch& launch) const override {
    const bool is_forward = launch.primitive == prim::Recurrence::kName;
    is_forward ? HWY_DYNAMIC_DISPATCH(run_forward)(launch) : HWY_DYNAMIC_DISPATCH(run_backward)(launch);
  }
};

const Registration<prim::Recurrence, RecurrenceKernel> kRecurrence;
const Registration<prim::RecurrenceGrad, RecurrenceKernel> kRecurrenceGrad;

}  // namespace
}  // namespace foothill::cpu
#endif
