// Softmax and its gradient. Along the last axis a row stays in cache between passes; along any other, a
// strip of neighboring lines does.
#include "prim/reduce/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/kernel.h"
#include "cpu/scratch.h"
#include "cpu/simd/targets.h"
#include "cpu/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/softmax.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include <hwy/cache_control.h>

#include "cpu/simd/vector_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();
constexpr int64_t kStripWidth = 64;
constexpr int64_t kTermsInBlock = 2048;

// `length` positions along the axis, `stride` elements apart, of `width` neighboring lines.
struct Strip {
  int64_t length;
  int64_t stride;
  int64_t width;
};

template <class Term>
HWY_INLINE float sum_along(int64_t length, const Term& term) {
  double sum = 0;
  for (int64_t first = 0; first < length; first += kTermsInBlock) {
    Total total;
    for_pieces(std::min(kTermsInBlock, length - first), [&](Piece piece) FOOTHILL_LANES {
      piece.at += first;
      total.add(piece.fresh(term(piece)));
    });
    sum += total.value();
  }
  return static_cast<float>(sum);
}

// A NaN may be lost here, but it comes back in the sum.
template <class T>
float peak_of(const T* x, int64_t length) {
  Floats peak = splat(kLowest);
  for_pieces(length,
             [&](Piece piece) FOOTHILL_LANES { peak = hn::Max(peak, piece.fresh(piece.load(x), kLowest)); });
  return hn::ReduceMax(kTag, peak);
}

// While the exponentials keep the processor busy, `next` is fetched.
template <class T, class Result>
void forward_row(Result* y, const T* x, const T* next, int64_t length, bool logarithm, float* powers) {
  const Floats peak = splat(peak_of(x, length));
  const float total = sum_along(length, [=](Piece piece) FOOTHILL_LANES {
    hwy::Prefetch(next + piece.at);
    const Floats power = exp_lanes(hn::Sub(piece.load(x), peak));
    if (!logarithm) piece.store(power, powers);
    return power;
  });
  const Floats factor = splat(logarithm ? std::log(total) : 1 / total);
  for_pieces(length, [=](Piece piece) FOOTHILL_LANES {
    piece.store(
        logarithm ? hn::Sub(hn::Sub(piece.load(x), peak), factor) : hn::Mul(piece.load(powers), factor), y);
  });
}

// Calls step(position, first line, lines) for each vector of a strip.
template <class Step>
HWY_INLINE void for_strip(Strip strip, const Step& step) {
  for (int64_t position = 0; position < strip.length; ++position) {
    for_vectors(strip.width,
                [&](int64_t line, int64_t count) FOOTHILL_LANES { step(position, line, count); });
  }
}

template <class T, class Result>
void forward_strip(Result* y, const T* x, Strip strip, bool logarithm, float* block) {
  std::array<float, kStripWidth> peaks;
  std::array<float, kStripWidth> totals{};
  peaks.fill(kLowest);
  for_strip(strip, [&](int64_t position, int64_t line, int64_t count) FOOTHILL_LANES {
    const Floats value = load(x + position * strip.stride + line, count);
    store(value, block + position * kStripWidth + line);
    store(hn::Max(load(&peaks[line]), value), &peaks[line]);
  });
  for_strip(strip, [&](int64_t position, int64_t line, int64_t /*count*/) FOOTHILL_LANES {
    float* held = block + position * kStripWidth + line;
    const Floats shifted = hn::Sub(load(held), load(&peaks[line]));
    const Floats power = exp_lanes(shifted);
    store(logarithm ? shifted : power, held);
    store(hn::Add(load(&totals[line]), power), &totals[line]);
  });
  for (float& total : std::span(totals).first(strip.width)) total = logarithm ? std::log(total) : 1 / total;
  for_strip(strip, [&](int64_t position, int64_t line, int64_t count) FOOTHILL_LANES {
    const Floats held = load(block + position * kStripWidth + line);
    const Floats factor = load(&totals[line]);
    store(logarithm ? hn::Sub(held, factor) : hn::Mul(held, factor), y + position * strip.stride + line,
          count);
  });
}

HWY_INLINE Floats gradient(Floats dy, Floats y, Floats total, bool logarithm) {
  return logarithm ? hn::NegMulAdd(exp_lanes(y), total, dy) : hn::Mul(y, hn::Sub(dy, total));
}

template <class T>
void backward_row(T* dx, const T* dy, const T* y, const T* next_dy, int64_t length, bool logarithm) {
  const Floats total = splat(sum_along(length, [=](Piece piece) FOOTHILL_LANES {
    return logarithm ? piece.load(dy) : hn::Mul(piece.load(dy), piece.load(y));
  }));
  for_pieces(length, [=](Piece piece) FOOTHILL_LANES {
    hwy::Prefetch(next_dy + piece.at);
    piece.store(gradient(piece.load(dy), piece.load(y), total, logarithm), dx);
  });
}

template <class T>
void backward_strip(T* dx, const T* dy, const T* y, Strip strip, bool logarithm) {
  std::array<float, kStripWidth> totals{};
  for_strip(strip, [&](int64_t position, int64_t line, int64_t count) FOOTHILL_LANES {
    const int64_t at = position * strip.stride + line;
    const Floats weight = logarithm ? splat(1) : load(y + at, count);
    store(hn::MulAdd(load(dy + at, count), weight, load(&totals[line])), &totals[line]);
  });
  for_strip(strip, [&](int64_t position, int64_t line, int64_t count) FOOTHILL_LANES {
    const int64_t at = position * strip.stride + line;
    store(gradient(load(dy + at, count), load(y + at, count), load(&totals[line]), logarithm), dx + at,
          count);
  });
}

// The rows or strips of operands of one shape, in order.
class Lines {
 public:
  explicit Lines(const View& view)
      : length_(view.shape[1]),
        inner_(view.shape[2]),
        strips_(ceil_div(inner_, kStripWidth)),
        count_(view.shape[0] * strips_) {}

  bool are_rows() const { return inner_ == 1; }
  int64_t length() const { return length_; }
  int64_t count() const { return count_; }
  int64_t block_size() const { return are_rows() ? length_ : length_ * kStripWidth; }
  Strip strip(int64_t index) const {
    return {length_, inner_, std::min(kStripWidth, inner_ - index % strips_ * kStripWidth)};
  }
  template <class T>
  T* start(const View& view, int64_t index) const {
    return data<T>(view) + index / strips_ * view.strides[0] + index % strips_ * kStripWidth;
  }
  // An exponential costs as much as moving several bytes.
  int64_t cost() const { return 16 * length_ * std::min(inner_, kStripWidth); }

 private:
  int64_t length_;
  int64_t inner_;
  int64_t strips_;
  int64_t count_;
};

template <class T, class Result>
void forward(const Launch& launch) {
  const bool logarithm = launch.as<prim::Softmax>().logarithm;
  const Lines lines(launch[0]);
  parallel_for(lines.count(), lines.cost(), [&](int64_t begin, int64_t end) {
    const Scratch<float> block(lines.block_size());
    for (int64_t index = begin; index < end; ++index) {
      const T* x = lines.start<T>(launch[0], index);
      auto* y = lines.start<Result>(launch[1], index);
      if (lines.are_rows()) {
        forward_row(y, x, index + 1 < end ? x + launch[0].strides[0] : x, lines.length(), logarithm,
                    block.get());
      } else {
        forward_strip(y, x, lines.strip(index), logarithm, block.get());
      }
    }
  });
}

template <class T>
void backward(const Launch& launch) {
  const bool logarithm = launch.as<prim::SoftmaxGrad>().logarithm;
  const Lines lines(launch[0]);
  parallel_for(lines.count(), lines.cost(), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const T* dy = lines.start<T>(launch[0], index);
      const T* y = lines.start<T>(launch[1], index);
      T* dx = lines.start<T>(launch[2], index);
      if (lines.are_rows()) {
        backward_row(dx, dy, y, index + 1 < end ? dy + launch[0].strides[0] : dy, lines.length(), logarithm);
      } else {
        backward_strip(dx, dy, y, lines.strip(index), logarithm);
      }
    }
  });
}

}  // namespace

void run_softmax(const Launch& launch) {
  with_model_float(launch[0].dtype, [&]<class T>() {
    launch[1].dtype == DType::f32 ? forward<T, float>(launch) : forward<T, T>(launch);
  });
}

void run_softmax_grad(const Launch& launch) {
  with_model_float(launch[0].dtype, [&]<class T>() { backward<T>(launch); });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {
namespace {

HWY_EXPORT(run_softmax);
HWY_EXPORT(run_softmax_grad);

// A strip's sums run straight along the axis, so longer ones are left to the reductions.
constexpr int64_t kLongestStrip = 4096;

class LineKernel : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    const View& first = launch[0];
    if (first.shape[2] > 1 && first.shape[1] > kLongestStrip) return "long strips";
    return kModelFloats.has(first.dtype) && takes_other_dtypes(launch) ? "" : "these dtypes";
  }
  bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& view) const override {
    return View{.shape = view.shape.last(2), .strides = view.strides.last(2)}.is_dense();
  }
  virtual bool takes_other_dtypes(const Launch& launch) const = 0;
};

class SoftmaxKernel final : public LineKernel {
  bool takes_other_dtypes(const Launch& launch) const override {
    return launch[1].dtype == launch[0].dtype || launch[1].dtype == DType::f32;
  }
  void run(const Launch& launch) const override { HWY_DYNAMIC_DISPATCH(run_softmax)(launch); }
};

class SoftmaxGradKernel final : public LineKernel {
  bool takes_other_dtypes(const Launch& launch) const override {
    return launch[1].dtype == launch[0].dtype && launch[2].dtype == launch[0].dtype;
  }
  void run(const Launch& launch) const override { HWY_DYNAMIC_DISPATCH(run_softmax_grad)(launch); }
};

const Registration<prim::Softmax, SoftmaxKernel> kSoftmax;
const Registration<prim::SoftmaxGrad, SoftmaxGradKernel> kSoftmaxGrad;

}  // namespace
}  // namespace foothill::cpu
#endif
