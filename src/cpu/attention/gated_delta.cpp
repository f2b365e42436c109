// No row of a state depends on another, so a strip of rows stays in cache while a whole sequence goes by.
#include "prim/attention/gated_delta.h"

#include <algorithm>

#include "cpu/kernel.h"
#include "cpu/read_once.h"
#include "cpu/scratch.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/targets.h"
#include "cpu/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/gated_delta.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kStripRows = 32;

enum Role : uint8_t { kQuery, kKey, kValue, kBeta, kDecay, kEnds, kSources, kTargets, kResult, kStates };

// Changes each row by change(row, old values, at, count), and gives the rows' products with `probe`.
template <class Change>
HWY_INLINE void update_rows(float* state, int64_t rows, int64_t depth, const float* probe, float* products,
                            const Change& change) {
  for (int64_t row = 0; row < rows; ++row) {
    float* line = state + row * depth;
    Floats sum = splat(0);
    for_vectors(depth, [&](int64_t at, int64_t count) FOOTHILL_LANES {
      const Floats changed = change(row, load(line + at, count), at, count);
      store(changed, line + at, count);
      sum = hn::MulAdd(changed, load(probe + at, count), sum);
    });
    products[row] = hn::ReduceSum(kTag, sum);
  }
}

class Strip {
 public:
  Strip(const Launch& launch, int64_t head, int64_t first_row)
      : launch_(launch),
        head_(head),
        first_row_(first_row),
        rows_(std::min(kStripRows, launch[kValue].shape[2] - first_row)),
        depth_(launch[kKey].shape[2]),
        state_(rows_ * depth_) {}

  void run() const {
    const DType dtype = launch_[kStates].dtype;
    const int64_t last_state = launch_[kStates].shape[0] - 1;
    const auto index = [&](Role role, int64_t at, int64_t least, int64_t most) {
      return read_within(data<int64_t>(launch_[role])[at], least, most);
    };
    int64_t token = 0;
    for (int64_t sequence = 0; sequence < launch_[kEnds].numel(); ++sequence) {
      const int64_t end = index(kEnds, sequence, token, launch_[kValue].shape[0]);
      if (token == end) continue;
      converter(dtype, DType::f32)(state_.get(), stored(index(kSources, sequence, 0, last_state)),
                                   rows_ * depth_);
      for (; token < end; ++token) {
        step(token);
        const int64_t target = index(kTargets, token, -1, last_state);
        if (target >= 0) converter(DType::f32, dtype)(stored(target), state_.get(), rows_ * depth_);
      }
    }
  }

 private:
  std::byte* stored(int64_t index) const {
    const View& states = launch_[kStates];
    return data(states) + (index * states.strides[0] + head_ * states.strides[1] + first_row_ * depth_) *
                              bytes_of(states.dtype);
  }

  // This head's values for a token. Heads of the value share those of the key.
  float* of_token(Role operand, int64_t token) const {
    const View& view = launch_[operand];
    const int64_t heads = view.shape[1];
    const int64_t head = head_ / (launch_[kValue].shape[1] / heads);
    return data<float>(view) + (token * heads + head) * (view.rank() == 3 ? view.shape[2] : 1);
  }

  void step(int64_t token) const {
    const float* key = of_token(kKey, token);
    const float* decay = of_token(kDecay, token);
    const bool is_shared = launch_[kDecay].shape[2] == 1;
    const Floats shared = splat(*decay);
    std::array<float, kStripRows> gaps;
    update_rows(state_.get(), rows_, depth_, key, gaps.data(),
                [=](int64_t /*row*/, Floats old, int64_t at, int64_t count)
                    FOOTHILL_LANES { return hn::Mul(old, is_shared ? shared : load(decay + at, count)); });
    const float* value = of_token(kValue, token) + first_row_;
    const float beta = *of_token(kBeta, token);
    for (int64_t row = 0; row < rows_; ++row) gaps[row] = beta * (value[row] - gaps[row]);
    update_rows(state_.get(), rows_, depth_, of_token(kQuery, token), of_token(kResult, token) + first_row_,
                [&](int64_t row, Floats old, int64_t at, int64_t count)
                    FOOTHILL_LANES { return hn::MulAdd(splat(gaps[row]), load(key + at, count), old); });
  }

  const Launch& launch_;
  int64_t head_;
  int64_t first_row_;
  int64_t rows_;
  int64_t depth_;
  Scratch<float> state_;
};

}  // namespace

void run_gated_delta(const Launch& launch) {
  const Dims& shape = launch[kValue].shape;
  const int64_t strips = ceil_div(shape[2], kStripRows);
  const int64_t cost = bytes_of(DType::f32, shape[0] * kStripRows * launch[kKey].shape[2]);
  parallel_for(shape[1] * strips, cost, [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      Strip(launch, strip / strips, strip % strips * kStripRows).run();
    }
  });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {
namespace {

HWY_EXPORT(run_gated_delta);

class GatedDeltaKernel final : public Kernel {
  // The states are often a slice of a larger cache, which must not be copied.
  bool accepts(const Launch& launch, size_t operand, const View& view) const override {
    if (operand + 1 < launch.operands.size()) return view.is_dense();
    return View{.shape = view.shape.last(2), .strides = view.strides.last(2)}.is_dense();
  }
  void run(const Launch& launch) const override { HWY_DYNAMIC_DISPATCH(run_gated_delta)(launch); }
};

const Registration<prim::GatedDelta, GatedDeltaKernel> kGatedDelta;

}  // namespace
}  // namespace foothill::cpu
#endif
