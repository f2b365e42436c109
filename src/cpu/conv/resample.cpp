#include "prim/conv/resample.h"

#include <algorithm>

#include "cpu/kernel.h"
#include "cpu/scratch.h"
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

template <class T>
void run_pass(const Pass& pass, const T* from, T* to) {
  const Taps& taps = *pass.taps;
  for (int64_t outer = 0; outer < pass.outer; ++outer, from += taps.inputs() * pass.inner) {
    for (int64_t output = 0; output < taps.outputs(); ++output, to += pass.inner) {
      if (taps[output].size() > kMaxNarrowTaps) {
        combine_many_rows(taps[output], from, pass.inner, to);
      } else if (pass.inner == 1) {
        combine_rows(taps[output], from, 1, to);  // the constant removes the inner loops
      } else {
        combine_rows(taps[output], from, pass.inner, to);
      }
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
  parallel_for(x.numel() / x_size, 4 * (x_size + y_size) * sizeof(T), [&](int64_t begin, int64_t end) {
    const Scratch<T> front(std::max(x_size, y_size));
    const Scratch<T> back(std::max(x_size, y_size));
    for (int64_t plane = begin; plane < end; ++plane) {
      T* from = front.get();
      T* to = back.get();
      widen(from, data(x) + bytes_of(x.dtype, plane * x_size), x_size);
      for (const Pass& pass : passes) {
        run_pass(pass, from, to);
        std::swap(from, to);
      }
      narrow(data(y) + bytes_of(y.dtype, plane * y_size), from, y_size);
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
