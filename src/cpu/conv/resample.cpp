#include "prim/conv/resample.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/kernel.h"
#include "cpu/scratch.h"
#include "cpu/simd/clones.h"
#include "cpu/simd/convert.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

using prim::Taps;

// More are summed in fp64.
constexpr size_t kMaxNarrowTaps = 256;

// One axis of a plane that is seen as [outer, the axis, inner].
struct Pass {
  const Taps* taps;
  int64_t outer;
  int64_t inner;

  int64_t result_size() const { return outer * taps->outputs() * inner; }
};

template <class T>
void combine_rows(std::span<const Taps::Tap> taps, const T* __restrict from, int64_t inner,
                  T* __restrict to) {
  std::fill_n(to, inner, taps.empty() ? T{} : -T{});  // adding to -0 keeps the sign of a zero
  for (const auto [source, weight] : taps) {
    for (int64_t i = 0; i < inner; ++i) to[i] += static_cast<T>(weight) * from[source * inner + i];
  }
}

template <class T>
void combine_many_rows(std::span<const Taps::Tap> taps, const T* from, int64_t inner, T* to) {
  const Scratch<double> sums(inner);
  std::fill_n(sums.get(), inner, -0.0);
  for (const auto [source, weight] : taps) {
    for (int64_t i = 0; i < inner; ++i) sums[i] += weight * from[source * inner + i];
  }
  std::copy_n(sums.get(), inner, to);
}

// Along the last axis, kRows rows share the reading of each tap.
template <int kRows, class T>
void combine_elements(const Taps& taps, const T* __restrict from, T* __restrict to) {
  const int64_t inputs = taps.inputs();
  const int64_t outputs = taps.outputs();
  for (int64_t output = 0; output < outputs; ++output) {
    const auto combine = [&]<class Sum>(Sum zero) {
      std::array<Sum, kRows> sums;
      sums.fill(taps[output].empty() ? zero : -zero);
      for (const auto [source, weight] : taps[output]) {
        for (int row = 0; row < kRows; ++row)
          sums[row] += static_cast<Sum>(weight) * from[row * inputs + source];
      }
      for (int row = 0; row < kRows; ++row) to[row * outputs + output] = static_cast<T>(sums[row]);
    };
    taps[output].size() > kMaxNarrowTaps ? combine(0.0) : combine(T{});
  }
}

template <class T>
FOOTHILL_CLONES void run_pass(const Pass& pass, int64_t planes, const T* from, T* to) {
  constexpr int kRows = 8;
  const Taps& taps = *pass.taps;
  int64_t left = planes * pass.outer;
  if (pass.inner == 1) {
    for (; left >= kRows; left -= kRows, from += kRows * taps.inputs(), to += kRows * taps.outputs())
      combine_elements<kRows>(taps, from, to);
    for (; left > 0; --left, from += taps.inputs(), to += taps.outputs()) combine_elements<1>(taps, from, to);
    return;
  }
  for (; left > 0; --left, from += taps.inputs() * pass.inner) {
    for (int64_t output = 0; output < taps.outputs(); ++output, to += pass.inner) {
      taps[output].size() > kMaxNarrowTaps ? combine_many_rows(taps[output], from, pass.inner, to)
                                           : combine_rows(taps[output], from, pass.inner, to);
    }
  }
}

// Axes that shrink go first, from the front, and those that grow last, from the back. So no step is larger
// than both ends, and the last axis, which cannot use vectors, is mapped while the plane is smallest.
std::vector<Pass> plan_passes(std::span<const Taps> axes, Dims shape) {
  std::vector<Pass> passes;
  const auto add = [&](int axis) {
    passes.push_back(
        {&axes[axis], shape.first(axis).product(), shape.last(shape.size() - axis - 1).product()});
    shape[axis] = axes[axis].outputs();
  };
  const auto grows = [&](int axis) { return axes[axis].outputs() > axes[axis].inputs(); };
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!grows(axis)) add(axis);
  }
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (grows(axis)) add(axis);
  }
  return passes;
}

template <class T>
void resample_planes(const View& x, const View& y, std::span<const Taps> axes) {
  const Dims plane_shape = x.shape.last(std::ssize(axes));
  const std::vector<Pass> passes = plan_passes(axes, plane_shape);
  const int64_t x_size = plane_shape.product();
  const int64_t y_size = passes.back().result_size();
  const Converter widen = converter(x.dtype, compute_type(x.dtype));
  const Converter narrow = converter(compute_type(y.dtype), y.dtype);
  constexpr int64_t kElementsAtOnce = 4096;
  const int64_t largest = std::max(x_size, y_size);
  const int64_t step = ceil_div(kElementsAtOnce, largest);
  parallel_for(x.numel() / x_size, 4 * (x_size + y_size) * sizeof(T), [&](int64_t begin, int64_t end) {
    const Scratch<T> front(step * largest);
    const Scratch<T> back(step * largest);
    for (int64_t plane = begin; plane < end; plane += step) {
      const int64_t planes = std::min(step, end - plane);
      std::byte* input = data(x) + bytes_of(x.dtype, plane * x_size);
      std::byte* output = data(y) + bytes_of(y.dtype, plane * y_size);
      T* from = bytes_of(x.dtype) == sizeof(T) ? reinterpret_cast<T*>(input) : front.get();
      if (from == front.get()) widen(from, input, planes * x_size);
      for (const Pass& pass : passes) {
        T* to = from == back.get() ? front.get() : back.get();
        if (&pass == &passes.back() && bytes_of(y.dtype) == sizeof(T)) to = reinterpret_cast<T*>(output);
        run_pass(pass, planes, std::exchange(from, to), to);
      }
      if (bytes_of(y.dtype) != sizeof(T)) narrow(output, from, planes * y_size);
    }
  });
}

class ResampleKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const auto resample = launch[0].dtype == DType::f64 ? resample_planes<double> : resample_planes<float>;
    resample(launch[0], launch[1], launch.as<prim::Resample>().axes);
  }
};

const Registration<prim::Resample, ResampleKernel> kResample;

}  // namespace
}  // namespace foothill::cpu
