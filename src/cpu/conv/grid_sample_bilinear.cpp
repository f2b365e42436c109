#include "cpu/conv/grid_sample_bilinear.h"

#include <algorithm>

#include "cpu/simd/targets.h"
#include "cpu/thread_pool.h"
#include "prim/conv/grid_sample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/grid_sample_bilinear.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<FloatTag> kIntegers;
// Their taps are found once for all channels.
constexpr int64_t kPoints = 128;

// The two pixels around each point, along one axis.
struct Neighbors {
  Integers sources[2];  // negative outside
  Floats weights[2];
};

HWY_INLINE Neighbors neighbors(const prim::Sampling& how, Floats value, int64_t length) {
  const Floats last = splat(length - 1);
  value = hn::IfThenElse(hn::IsNaN(value), splat(-1), value);
  Floats at =
      hn::MulAdd(value, splat((how.align_corners ? length - 1 : length) / 2.0F), splat((length - 1) / 2.0F));
  const bool to_border = how.outside == prim::Sampling::Outside::border;
  at = hn::IfThenElse(hn::IsNaN(at), splat(-2), at);
  at = hn::Clamp(at, splat(to_border ? 0 : -2), to_border ? last : splat(length));
  const Floats left = hn::Floor(at);
  const Floats right = hn::Add(left, splat(1));
  const auto source = [&](Floats place) FOOTHILL_LANES {
    return hn::ConvertTo(kIntegers, hn::IfThenElse(hn::Gt(place, last), splat(-1), place));
  };
  return {{source(left), source(right)}, {hn::Sub(right, at), hn::Sub(at, left)}};
}

void sample_block(const Launch& launch, int64_t image, int64_t first, int64_t count) {
  const prim::Sampling& how = launch.as<prim::GridSample>().how;
  const int64_t channels = launch[0].shape[1];
  const int64_t height = launch[0].shape[2];
  const int64_t width = launch[0].shape[3];
  const int64_t points = launch[1].shape[1];
  HWY_ALIGN float grid[2 * kPoints];
  HWY_ALIGN int32_t pixels[4][kPoints];
  HWY_ALIGN float weights[4][kPoints];
  std::fill_n(grid + 2 * (round_up(count, kLanes) - kLanes), 2 * kLanes, 0.0F);
  std::copy_n(data<float>(launch[1]) + 2 * (image * points + first), 2 * count, grid);
  for (int64_t at = 0; at < count; at += kLanes) {
    Floats x;
    Floats y;
    hn::LoadInterleaved2(kTag, grid + 2 * at, x, y);
    const Neighbors columns = neighbors(how, x, width);
    const Neighbors rows = neighbors(how, y, height);
    for (int tap = 0; tap < 4; ++tap) {
      const Integers row = rows.sources[tap / 2];
      const Integers column = columns.sources[tap % 2];
      const Integers pixel = hn::Add(hn::Mul(row, hn::Set(kIntegers, width)), column);
      hn::Store(hn::Or(pixel, hn::BroadcastSignBit(hn::Or(row, column))), kIntegers, &pixels[tap][at]);
      store(hn::Mul(rows.weights[tap / 2], columns.weights[tap % 2]), &weights[tap][at]);
    }
  }
  for (int64_t plane = image * channels; plane < (image + 1) * channels; ++plane) {
    const float* from = data<float>(launch[0]) + plane * height * width;
    float* to = data<float>(launch[2]) + plane * points + first;
    for_vectors(count, [&](int64_t at, int64_t lanes) FOOTHILL_LANES {
      Floats sum = splat(0);
      for (int tap = 0; tap < 4; ++tap) {
        const Integers pixel = hn::Load(kIntegers, &pixels[tap][at]);
        const auto inside = hn::RebindMask(kTag, hn::Ge(pixel, hn::Zero(kIntegers)));
        sum = hn::MulAdd(gather(inside, from, pixel), load(&weights[tap][at]), sum);
      }
      store(sum, to + at, lanes);
    });
  }
}

}  // namespace

void sample_points(const Launch& launch, int64_t begin, int64_t end) {
  const int64_t points = launch[1].shape[1];
  for (int64_t at = begin, count = 0; at < end; at += count) {
    count = std::min({kPoints, end - at, points - at % points});
    sample_block(launch, at / points, at % points, count);
  }
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {
namespace {

HWY_EXPORT(sample_points);

class BilinearSample final : public PreparedKernel {
  void run(const Launch& launch) const override {
    parallel_for(
        launch[1].shape[0] * launch[1].shape[1], 32 * (1 + launch[0].shape[1]),
        [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(sample_points)(launch, begin, end); });
  }
};

}  // namespace

Prepared prepare_bilinear_sample(const Launch& launch, bool /*forced*/) {
  // Pixels are numbered in 32 bits, and coordinates held in f32.
  constexpr int64_t kLongestSide = 1 << 15;
  const prim::Sampling& how = launch.as<prim::GridSample>().how;
  const View& x = launch[0];
  const bool suits =
      x.dtype == DType::f32 && x.rank() == 4 && std::max(x.shape[2], x.shape[3]) <= kLongestSide &&
      how.filter == prim::Sampling::Filter::linear && how.outside != prim::Sampling::Outside::reflection;
  return suits ? std::make_shared<BilinearSample>() : nullptr;
}

}  // namespace foothill::cpu
#endif
