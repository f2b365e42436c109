#include "prim/grid_sample.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/kernel.h"
#include "cpu/pool.h"
#include "prim/resample.h"

namespace foothill::cpu {
namespace {

using Filter = prim::Sampling::Filter;
using Outside = prim::Sampling::Outside;

constexpr double kCubicShape = -0.75;

// A place along an axis, and its derivative by the grid's value.
struct Place {
  double at;
  double slope;
};

Place reflected(Place place, double low, double span) {
  if (span == 0) return {0, 0};
  const double distance = std::abs(place.at - low);
  const double slope = place.at < low ? -place.slope : place.slope;
  const double within = distance < 2 * span ? distance : std::fmod(distance, 2 * span);
  return within < span ? Place{low + within, slope} : Place{low + 2 * span - within, -slope};
}

Place brought_inside(const prim::Sampling& how, Place place, double length) {
  if (how.outside == Outside::zeros) return place;
  if (how.outside == Outside::reflection) {
    place = how.align_corners ? reflected(place, 0, length - 1) : reflected(place, -0.5, length);
  }
  if (place.at <= 0) return {0, 0};
  return place.at >= length - 1 ? Place{length - 1, 0} : place;
}

// Without a call into the C library. Anything that is far outside stays so.
double floor_of(double at) {
  if (!(std::abs(at) < 0x1p60)) return at > 0 ? 0x1p60 : -0x1p60;
  const auto whole = static_cast<double>(static_cast<int64_t>(at));
  return whole > at ? whole - 1 : whole;
}

struct Tap {
  int64_t source;
  double weight;
  double slope;
};

// The taps of one point along one axis, without those that fall outside.
class AxisTaps {
 public:
  AxisTaps() : count_(1) { taps_[0] = {0, 1, 0}; }

  AxisTaps(const prim::Sampling& how, double value, int64_t length) {
    const double half = (how.align_corners ? length - 1 : length) / 2.0;
    const Place place{((std::isnan(value) ? -1 : value) + 1) * half - (how.align_corners ? 0 : 0.5), half};
    if (how.filter == Filter::cubic) {
      add_cubic(how, place, length);
      return;
    }
    const auto [at, slope] = brought_inside(how, place, length);
    if (how.filter == Filter::nearest) {
      add(std::nearbyint(at), length, 1, 0);
      return;
    }
    const double left = floor_of(at);
    add(left, length, left + 1 - at, -slope);
    add(left + 1, length, at - left, slope);
  }

  const Tap* begin() const { return taps_.data(); }
  const Tap* end() const { return taps_.data() + count_; }

 private:
  void add(double source, int64_t length, double weight, double slope) {
    if (source >= 0 && source < length) taps_[count_++] = {static_cast<int64_t>(source), weight, slope};
  }

  // Here it is each tap that is brought inside, and not the point.
  void add_cubic(const prim::Sampling& how, Place place, int64_t length) {
    const double left = floor_of(place.at);
    const double fraction = std::abs(place.at - left) <= 1 ? place.at - left : 0;
    for (int tap = -1; tap <= 2; ++tap) {
      const double distance = std::abs(tap - fraction);
      const double slope = prim::cubic_slope(distance, kCubicShape) * (tap <= 0 ? place.slope : -place.slope);
      add(brought_inside(how, {left + tap, 0}, length).at, length, prim::cubic_weight(distance, kCubicShape),
          slope);
    }
  }

  std::array<Tap, 4> taps_;
  int count_ = 0;
};

// Calls visit(pixel, along W, along H, along D) for each pixel that a point touches.
template <class T, class Visit>
void for_taps(const prim::Sampling& how, const View& x, const T* point, const Visit& visit) {
  const int64_t width = x.shape[x.rank() - 2];
  const int64_t height = x.shape[x.rank() - 3];
  const AxisTaps columns(how, point[0], width);
  const AxisTaps rows(how, point[1], height);
  for (const Tap& layer : x.rank() == 5 ? AxisTaps(how, point[2], x.shape[1]) : AxisTaps()) {
    for (const Tap& row : rows) {
      for (const Tap& column : columns) {
        visit((layer.source * height + row.source) * width + column.source, column, row, layer);
      }
    }
  }
}

template <class T>
void add_scaled(T* __restrict to, const T* __restrict from, T factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

// In several sums, so that it is vectorised.
template <class T>
double dot(const T* a, const T* b, int64_t count) {
  constexpr int64_t kSums = 8;
  std::array<T, kSums> sums{};
  int64_t i = 0;
  for (; i + kSums <= count; i += kSums) {
    for (int64_t lane = 0; lane < kSums; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  double total = 0;
  for (; i < count; ++i) total += a[i] * b[i];
  for (const T sum : sums) total += sum;
  return total;
}

struct Sizes {
  explicit Sizes(const Launch& launch)
      : batch(launch[0].shape[0]),
        image(launch[0].shape.last(launch[0].rank() - 1).product()),
        channels(launch[0].shape.back()),
        points(launch[1].shape[1]),
        axes(launch[1].shape[2]),
        bytes_per_point(256 + 32 * channels) {}

  int64_t batch;
  int64_t image;
  int64_t channels;
  int64_t points;
  int64_t axes;
  int64_t bytes_per_point;
};

template <class T>
void sample(const Launch& launch) {
  const prim::Sampling how = launch.as<prim::GridSample>().how;
  const Sizes sizes(launch);
  const T* x = data<T>(launch[0]);
  const T* grid = data<T>(launch[1]);
  T* y = data<T>(launch[2]);
  parallel_for(sizes.batch * sizes.points, sizes.bytes_per_point, [&](int64_t begin, int64_t end) {
    const int64_t channels = sizes.channels;
    std::fill(y + begin * channels, y + end * channels, T{});
    for (int64_t point = begin; point < end; ++point) {
      const T* image = x + point / sizes.points * sizes.image;
      for_taps(how, launch[0], grid + point * sizes.axes,
               [&](int64_t pixel, const Tap& w, const Tap& h, const Tap& d) {
                 add_scaled<T>(y + point * channels, image + pixel * channels, w.weight * h.weight * d.weight,
                               channels);
               });
    }
  });
}

// Points add to the same pixels, so one thread takes a whole image.
template <class T>
void spread_gradients(const prim::Sampling& how, const Launch& launch) {
  const Sizes sizes(launch);
  const T* grid = data<T>(launch[1]);
  const T* dy = data<T>(launch[2]);
  parallel_for(sizes.batch, sizes.points * sizes.bytes_per_point + sizes.image,
               [&](int64_t begin, int64_t end) {
                 const int64_t channels = sizes.channels;
                 for (int64_t index = begin; index < end; ++index) {
                   T* image = data<T>(launch[3]) + index * sizes.image;
                   std::fill_n(image, sizes.image, T{});
                   for (int64_t point = index * sizes.points; point < (index + 1) * sizes.points; ++point) {
                     for_taps(how, launch[0], grid + point * sizes.axes,
                              [&](int64_t pixel, const Tap& w, const Tap& h, const Tap& d) {
                                add_scaled<T>(image + pixel * channels, dy + point * channels,
                                              w.weight * h.weight * d.weight, channels);
                              });
                   }
                 }
               });
}

template <class T>
void grid_gradients(const prim::Sampling& how, const Launch& launch) {
  const Sizes sizes(launch);
  const T* x = data<T>(launch[0]);
  const T* grid = data<T>(launch[1]);
  const T* dy = data<T>(launch[2]);
  T* dgrid = data<T>(launch[4]);
  parallel_for(sizes.batch * sizes.points, sizes.bytes_per_point, [&](int64_t begin, int64_t end) {
    const int64_t channels = sizes.channels;
    for (int64_t point = begin; point < end; ++point) {
      const T* image = x + point / sizes.points * sizes.image;
      std::array<double, 3> sums{};
      for_taps(how, launch[0], grid + point * sizes.axes,
               [&](int64_t pixel, const Tap& w, const Tap& h, const Tap& d) {
                 const double pull = dot(image + pixel * channels, dy + point * channels, channels);
                 sums[0] += pull * w.slope * h.weight * d.weight;
                 sums[1] += pull * w.weight * h.slope * d.weight;
                 sums[2] += pull * w.weight * h.weight * d.slope;
               });
      std::copy_n(sums.begin(), sizes.axes, dgrid + point * sizes.axes);
    }
  });
}

class GridSampleKernel final : public Kernel {
  void run(const Launch& launch) const override {
    launch[0].dtype == DType::f64 ? sample<double>(launch) : sample<float>(launch);
  }
};

class GridSampleGradientKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const prim::Sampling how = launch.as<prim::GridSampleGradient>().how;
    const bool wide = launch[0].dtype == DType::f64;
    if (launch[3].present()) (wide ? spread_gradients<double> : spread_gradients<float>)(how, launch);
    if (launch[4].present()) (wide ? grid_gradients<double> : grid_gradients<float>)(how, launch);
  }
};

const Serves<prim::GridSample, GridSampleKernel> kGridSample;
const Serves<prim::GridSampleGradient, GridSampleGradientKernel> kGridSampleGradient;

}  // namespace
}  // namespace foothill::cpu
