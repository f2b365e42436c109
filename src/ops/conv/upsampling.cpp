// Nearest, linear and cubic interpolation, with PyTorch's choice of sample points.
#include <algorithm>
#include <cmath>

#include "ops/core/op.h"
#include "prim/conv/resample.h"

namespace foothill::ops {
namespace {

using prim::cubic_weight;
using prim::Taps;

enum class Filter : uint8_t { nearest, nearest_exact, linear, cubic, linear_antialiased, cubic_antialiased };

struct Interpolation {
  Filter filter;
  std::vector<double> scales;  // one for each axis; unless positive, it follows from the sizes
  bool align_corners = false;
};

// PyTorch finds the nearest sample in fp32, and an exact answer would sometimes be its neighbor.
void add_nearest(Taps& taps, double place, double step) {
  taps.add(saturated_int64(static_cast<float>(place) * static_cast<float>(step)), 1);
}

// As PyTorch does, the chip finds the point in fp32, which shows along a long axis
// (op-plugin:test/test_base_ops/test_upsample_bilinear2d.py).
template <class Float>
double point_at(int64_t place, double step, bool align_corners) {
  const Float margin = align_corners ? 0 : 0.5;
  return std::fma(static_cast<Float>(place) + margin, static_cast<Float>(step), -margin);
}

void add_between(Taps& taps, Filter filter, double point) {
  if (filter == Filter::linear) point = std::max(point, 0.0);
  const int64_t left = std::min(saturated_int64(std::floor(point)), taps.inputs() - 1);
  const double fraction = std::min(point - left, 1.0);
  if (filter == Filter::linear) {
    taps.add(left, 1 - fraction);
    if (fraction > 0) taps.add(left + 1, fraction);
  } else {
    for (int tap = -1; tap <= 2; ++tap) taps.add(left + tap, cubic_weight(std::abs(tap - fraction), -0.75));
  }
}

// As Pillow does: the filter widens by the factor by which the axis shrinks, and its weights sum to 1.
void add_antialiased(Taps& taps, Filter filter, double center, double step) {
  const bool linear = filter == Filter::linear_antialiased;
  const double radius = linear ? 1 : 2;
  const double width = std::max(step, 1.0);
  const auto bound = [&](double at) {
    return std::clamp<int64_t>(saturated_int64(at + 0.5), 0, taps.inputs());
  };
  const auto weight = [&](int64_t source) {
    const double distance = std::min(std::abs(source + 0.5 - center) / width, radius);
    return linear ? 1 - distance : cubic_weight(distance, -0.5);
  };
  const int64_t first = bound(center - radius * width);
  const int64_t end = bound(center + radius * width);
  double total = 0;
  for (int64_t source = first; source < end; ++source) total += weight(source);
  for (int64_t source = first; source < end && total != 0; ++source) taps.add(source, weight(source) / total);
}

Taps taps_for(const Interpolation& how, double scale, int64_t inputs, int64_t outputs, DType dtype) {
  const bool antialiased =
      how.filter == Filter::linear_antialiased || how.filter == Filter::cubic_antialiased;
  if ((how.filter == Filter::linear || antialiased) && inputs == outputs)
    scale = 1;  // PyTorch copies such an axis
  const double step = how.align_corners ? (outputs > 1 ? (inputs - 1.0) / (outputs - 1) : 0)
                      : scale > 0       ? 1 / scale
                                        : static_cast<double>(inputs) / outputs;
  Taps taps(inputs);
  for (int64_t place = 0; place < outputs; ++place) {
    if (how.filter == Filter::nearest) {
      add_nearest(taps, place, step);
    } else if (how.filter == Filter::nearest_exact) {
      add_nearest(taps, place + 0.5, step);
    } else if (antialiased) {
      add_antialiased(taps, how.filter, (place + 0.5) * step, step);
    } else {
      add_between(taps, how.filter,
                  (dtype == DType::f64 ? point_at<double> : point_at<float>)(place, step, how.align_corners));
    }
    taps.finish_output();
  }
  return taps;
}

// Checks both sides of an interpolation. Gives no taps if the tensors are empty.
std::vector<Taps> taps_between(const In& input, const In& output, const Ints& outputSize,
                               const Interpolation& how) {
  const int axes = std::ssize(how.scales);
  input.expect_rank(axes + 2);
  require(!input.shape().last(axes).contains(0), "Tensor {} of shape {} has nothing to interpolate.",
          input.name(), input.shape());
  outputSize.expect_size(axes);
  output.expect_shape(input.shape().first(2).joined(outputSize.per_axis(axes, 1)));
  std::vector<Taps> taps;
  for (int axis = 0; axis < axes && output.numel() > 0; ++axis) {
    require(how.scales[axis] <= 0 || std::isnormal(how.scales[axis]), "A scale is {}.", how.scales[axis]);
    taps.push_back(
        taps_for(how, how.scales[axis], input.size(axis + 2), output.size(axis + 2), input.dtype()));
  }
  return taps;
}

void interpolate(const In& self, const Ints& outputSize, const Interpolation& how, const Out& out) {
  self.built_for(how.filter == Filter::nearest || how.filter == Filter::nearest_exact ? kFloats | kU8
                                                                                      : kFloats);
  out.expect_dtype_of(self);
  std::vector<Taps> taps = taps_between(self, out, outputSize, how);
  if (taps.empty()) return;
  out.assign_converted(
      prim::resample(cast(self, is_floating(self.dtype()) ? self.dtype() : DType::f32), std::move(taps)));
}

void interpolate_back(const In& gradOut, const Ints& outputSize, const Ints& inputSize,
                      const Interpolation& how, const Out& gradInput) {
  gradOut.built_for(kFloats);
  gradInput.expect_shape(inputSize.dims());
  std::vector<Taps> taps = taps_between(gradInput, gradOut, outputSize, how);
  if (!taps.empty()) gradInput = prim::resample_transposed(gradOut, std::move(taps));
}

}  // namespace

ACLNN_OP(UpsampleNearest1dV2, "aclnn_upsample_nearest_1d_v2.h", In self, Ints outputSize, Real32 scaleL,
         Out out) {
  interpolate(self, outputSize, {Filter::nearest, {scaleL}}, out);
}
ACLNN_OP(UpsampleNearest2d, "aclnn_upsample_nearest_2d.h", In self, Ints outputSize, Out out) {
  interpolate(self, outputSize, {Filter::nearest, {0, 0}}, out);
}
ACLNN_OP(UpsampleNearest2dV2, "aclnn_upsample_nearest_2d_v2.h", In self, Ints outputSize, Real32 scalesH,
         Real32 scalesW, Out out) {
  interpolate(self, outputSize, {Filter::nearest, {scalesH, scalesW}}, out);
}
ACLNN_OP(UpsampleNearest3d, "aclnn_upsample_nearest_3d.h", In self, Ints outputSize, Real scalesD,
         Real scalesH, Real scalesW, Out out) {
  interpolate(self, outputSize, {Filter::nearest, {scalesD, scalesH, scalesW}}, out);
}
ACLNN_OP(UpsampleLinear1d, "aclnn_upsample_linear_1d.h", In self, Ints outputSize, Flag alignCorners,
         Real scale, Out out) {
  interpolate(self, outputSize, {Filter::linear, {scale}, alignCorners}, out);
}
ACLNN_OP(UpsampleBilinear2d, "aclnn_upsample_bilinear_2d.h", In self, Ints outputSize, Flag alignCorners,
         Real scalesH, Real scalesW, Out out) {
  interpolate(self, outputSize, {Filter::linear, {scalesH, scalesW}, alignCorners}, out);
}
ACLNN_OP(UpsampleTrilinear3d, "aclnn_upsample_trilinear_3d.h", In self, Ints outputSize, Flag alignCorners,
         Real scalesD, Real scalesH, Real scalesW, Out out) {
  interpolate(self, outputSize, {Filter::linear, {scalesD, scalesH, scalesW}, alignCorners}, out);
}
ACLNN_OP(UpsampleBicubic2d, "aclnn_upsample_bicubic_2d.h", In self, Ints outputSize, Flag alignCorners,
         Real scalesH, Real scalesW, Out out) {
  interpolate(self, outputSize, {Filter::cubic, {scalesH, scalesW}, alignCorners}, out);
}
ACLNN_OP(UpsampleNearestExact1d, "aclnn_upsample_nearest_exact1d.h", In self, Ints outputSize, Real scales,
         Out out) {
  interpolate(self, outputSize, {Filter::nearest_exact, {scales}}, out);
}
ACLNN_OP(UpsampleNearestExact2d, "aclnn_upsample_nearest_exact2d.h", In self, Ints outputSize, Real scalesH,
         Real scalesW, Out out) {
  interpolate(self, outputSize, {Filter::nearest_exact, {scalesH, scalesW}}, out);
}
ACLNN_OP(UpsampleNearestExact3d, "aclnn_upsample_nearest_exact3d.h", In self, Ints outputSize, Real scalesD,
         Real scalesH, Real scalesW, Out out) {
  interpolate(self, outputSize, {Filter::nearest_exact, {scalesD, scalesH, scalesW}}, out);
}
ACLNN_OP(UpsampleNearest1d, "aclnn_upsample_nearest_1d.h", In self, Ints outputSize, Out out) {
  interpolate(self, outputSize, {Filter::nearest, {0}}, out);
}
ACLNN_OP(UpsampleBilinear2dAA, "aclnn_upsample_bilinear2d_aa.h", In self, Ints outputSize, Flag alignCorners,
         Real scalesH, Real scalesW, Out out) {
  interpolate(self, outputSize, {Filter::linear_antialiased, {scalesH, scalesW}, alignCorners}, out);
}
ACLNN_OP(UpsampleBicubic2dAA, "aclnn_upsample_bicubic2d_aa.h", In self, Ints outputSize, Flag alignCorners,
         Real scalesH, Real scalesW, Out out) {
  interpolate(self, outputSize, {Filter::cubic_antialiased, {scalesH, scalesW}, alignCorners}, out);
}

ACLNN_OP(UpsampleNearest1dBackward, "aclnn_upsample_nearest_1d_backward.h", In gradOut, Ints outputSize,
         Ints inputSize, Real scales, Out gradInput) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::nearest, {scales}}, gradInput);
}
ACLNN_OP(UpsampleNearest2dBackward, "aclnn_upsample_nearest_2d_backward.h", In gradOut, Ints outputSize,
         Ints inputSize, Real scalesH, Real scalesW, Out gradInput) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::nearest, {scalesH, scalesW}}, gradInput);
}
ACLNN_OP(UpsampleNearest3dBackward, "aclnn_upsample_nearest_3d_backward.h", In gradOut, Ints outputSize,
         Ints inputSize, Real scalesD, Real scalesH, Real scalesW, Out gradInput) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::nearest, {scalesD, scalesH, scalesW}}, gradInput);
}
ACLNN_OP(UpsampleLinear1dBackward, "aclnn_upsample_linear_1d_backward.h", In gradOut, Ints outputSize,
         Ints inputSize, Flag alignCorners, Real scales, Out out) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::linear, {scales}, alignCorners}, out);
}
ACLNN_OP(UpsampleBilinear2dBackwardV2, "aclnn_upsample_bilinear_2d_backward_v2.h", In gradOut,
         Ints outputSize, Ints inputSize, Flag alignCorners, Real scalesH, Real scalesW, Out out) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::linear, {scalesH, scalesW}, alignCorners}, out);
}
ACLNN_OP(UpsampleTrilinear3dBackward, "aclnn_upsample_trilinear_3d_backward.h", In gradOut, Ints outputSize,
         Ints inputSize, Flag alignCorners, Real scalesD, Real scalesH, Real scalesW, Out gradInput) {
  interpolate_back(gradOut, outputSize, inputSize,
                   {Filter::linear, {scalesD, scalesH, scalesW}, alignCorners}, gradInput);
}
ACLNN_OP(UpsampleBicubic2dBackward, "aclnn_upsample_bicubic_2d_backward.h", In gradOut, Ints outputSize,
         Ints inputSize, Flag alignCorners, Real scalesH, Real scalesW, Out gradInput) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::cubic, {scalesH, scalesW}, alignCorners},
                   gradInput);
}
ACLNN_OP(UpsampleNearestExact1dBackward, "aclnn_upsample_nearest_exact1d_backward.h", In gradOut,
         Ints outputSize, Ints inputSize, Real scales, Out gradInput) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::nearest_exact, {scales}}, gradInput);
}
ACLNN_OP(UpsampleNearestExact2dBackward, "aclnn_upsample_nearest_exact2d_backward.h", In gradOut,
         Ints outputSize, Ints inputSize, Real scalesH, Real scalesW, Out gradInput) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::nearest_exact, {scalesH, scalesW}}, gradInput);
}
ACLNN_OP(UpsampleNearestExact3dBackward, "aclnn_upsample_nearest_exact3d_backward.h", In gradOut,
         Ints outputSize, Ints inputSize, Real scalesD, Real scalesH, Real scalesW, Out gradInput) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::nearest_exact, {scalesD, scalesH, scalesW}},
                   gradInput);
}
ACLNN_OP(UpsampleBilinear2dBackward, "aclnn_upsample_bilinear_2d_backward.h", In gradOut, Ints outputSize,
         Ints inputSize, Flag alignCorners, Real scalesH, Real scalesW, Out out) {
  interpolate_back(gradOut, outputSize, inputSize, {Filter::linear, {scalesH, scalesW}, alignCorners}, out);
}
ACLNN_OP(UpsampleBilinear2dAABackward, "aclnn_upsample_bilinear2d_aa_backward.h", In gradOut, Ints outputSize,
         Ints inputSize, Flag alignCorners, Real scalesH, Real scalesW, Out out) {
  interpolate_back(gradOut, outputSize, inputSize,
                   {Filter::linear_antialiased, {scalesH, scalesW}, alignCorners}, out);
}
ACLNN_OP(UpsampleBicubic2dAAGrad, "aclnn_upsample_bicubic2d_aa_grad.h", In gradOut, Ints outputSize,
         Ints inputSize, Flag alignCorners, Real scalesH, Real scalesW, Out out) {
  interpolate_back(gradOut, outputSize, inputSize,
                   {Filter::cubic_antialiased, {scalesH, scalesW}, alignCorners}, out);
}

}  // namespace foothill::ops
