// Pooling over regions of interest.
#include "ops/detection/boxes.h"
#include "prim/conv/boxes.h"
#include "prim/join.h"

namespace foothill::ops {
namespace {

using Method = prim::RoiPool::Method;

constexpr int64_t kMaxSamples = 1024;

// Where each region lies, as the primitive takes it.
struct Regions {
  Tensor pooled(const prim::RoiPool& attributes, const In& x, const Dims& shape) const {
    x.expect(kFloats);
    return prim::roi_pool(attributes, numbers, prim::joined({start, size}, 0).transpose(0, 1), x, shape);
  }

  Tensor numbers;
  Tensor start;
  Tensor size;
};

// Modes 0 and 3 are Detectron2's plain and aligned forms (torch_npu:contrib/module/roi_align.py). In mode 1 a
// region includes its last pixel (op-plugin:test/test_base_ops/test_roi_align_backward.py).
Regions aligned_regions(const In& rois, double scale, const Int& roi_end_mode) {
  const int64_t mode = roi_end_mode.present() ? roi_end_mode.within(0, 3) : 1;
  if (mode == 2) not_built("roi_end_mode 2");
  const Tensor numbers = cast(numbers_first(rois, 2, 1, 5), DType::f64);
  const Boxes boxes = Boxes::from_corners(numbers.narrow(0, 1, 4));
  const Tensor size = (boxes.size() + (mode == 1 ? 1 : 0)) * scale;
  if (mode == 3) return {numbers.select(0, 0), boxes.low * scale - 0.5, size};
  return {numbers.select(0, 0), boxes.low * scale, maximum(size, 1)};
}

int64_t samples_in(const Int& sample_num) {
  const int64_t samples = sample_num.or_else(2);
  if (samples > kMaxSamples) not_built("A sample_num above {}", kMaxSamples);
  return samples;
}

struct Alignment {
  Tensor of(const In& images) const {
    images.expect_rank(4);
    const Regions regions = aligned_regions(rois, scale, end_mode);
    return regions.pooled({Method::interpolated, samples_in(samples)}, images, pooled_shape(images.size(1)));
  }

  Tensor gradient(const In& dy, const Ints& images_shape) const {
    images_shape.expect_size(4);
    const Regions regions = aligned_regions(rois, scale, end_mode);
    dy.expect_shape(pooled_shape(images_shape[1]));
    return regions.pooled({Method::interpolated, samples_in(samples), true}, dy, images_shape.dims());
  }

  Dims pooled_shape(int64_t channels) const {
    return {rois.size(0), channels, height.at_least(1), width.at_least(1)};
  }

  const In& rois;
  double scale;
  const Int& height;
  const Int& width;
  const Int& samples;
  const Int& end_mode;
};

// As R-FCN has them (torch_npu:test/custom_ops/test_npu_ps_roi_pooling.py).
Regions rounded_regions(const In& rois, double scale) {
  const Tensor by_image = cast(numbers_first(rois, 3, 1, 5), DType::f64);
  const Tensor numbers = by_image.as({5, rois.size(0) * rois.size(2)});
  const Tensor start = map(Function::round, numbers.narrow(0, 1, 2)) * scale;
  const Tensor end = map(Function::round, numbers.narrow(0, 3, 2) + 1) * scale;
  return {numbers.select(0, 0), start, maximum(end - start, 0.1)};
}

}  // namespace

NAMED_OP(ROIAlign, In features, In rois, Out y, Attr<Real> spatial_scale, Attr<Int> pooled_height,
         Attr<Int> pooled_width, Opt<Attr<Int>> sample_num, Opt<Attr<Int>> roi_end_mode) {
  y = Alignment{.rois = rois,
                .scale = spatial_scale,
                .height = pooled_height,
                .width = pooled_width,
                .samples = sample_num,
                .end_mode = roi_end_mode}
          .of(features);
}

NAMED_OP(ROIAlignGrad, In ydiff, In rois, Out xdiff, Attr<Ints> xdiff_shape, Attr<Real> spatial_scale,
         Attr<Int> pooled_height, Attr<Int> pooled_width, Opt<Attr<Int>> sample_num,
         Opt<Attr<Int>> roi_end_mode) {
  xdiff = Alignment{.rois = rois,
                    .scale = spatial_scale,
                    .height = pooled_height,
                    .width = pooled_width,
                    .samples = sample_num,
                    .end_mode = roi_end_mode}
              .gradient(ydiff, xdiff_shape);
}

ACLNN_OP(ROIAlign, "aclnn_roi_align.h", In self, In rois, Real32 spatialScale, Int pooledHeight,
         Int pooledWidth, Int sampleNum, Int roiEndMode, Out out) {
  out = Alignment{.rois = rois,
                  .scale = spatialScale,
                  .height = pooledHeight,
                  .width = pooledWidth,
                  .samples = sampleNum,
                  .end_mode = roiEndMode}
            .of(self);
}

ACLNN_OP(ROIAlignBackward, "aclnn_roi_align_backward.h", In gradOutput, In rois, Ints inputShape,
         Int pooledWidth, Int pooledHeight, Real32 spatialScale, Int sampleNum, Int roiEndMode,
         Out gradInput) {
  gradInput = Alignment{.rois = rois,
                        .scale = spatialScale,
                        .height = pooledHeight,
                        .width = pooledWidth,
                        .samples = sampleNum,
                        .end_mode = roiEndMode}
                  .gradient(gradOutput, inputShape);
}

NAMED_OP(PSROIPoolingV2, In x, In rois, Out y, Attr<Real> spatial_scale, Attr<Int> output_dim,
         Attr<Int> group_size) {
  const int64_t side = group_size.within(1, 127);
  x.expect_rank(4);
  x.expect_shape(x.shape().with(1, checked_mul(output_dim.at_least(1), side * side)));
  const Regions regions = rounded_regions(rois, spatial_scale);
  y = regions.pooled({Method::position_sensitive}, x, {regions.numbers.numel(), output_dim, side, side});
}

NAMED_OP(PSROIPoolingGradV2D, In x, In rois, Out y, Attr<Real> spatial_scale, Attr<Int> output_dim,
         Attr<Int> group_size, Attr<Ints> input_size) {
  const int64_t side = group_size.within(1, 127);
  const Regions regions = rounded_regions(rois, spatial_scale);
  x.expect_shape({regions.numbers.numel(), output_dim.at_least(1), side, side});
  const Dims planes = {rois.size(0), checked_mul(output_dim, side * side)};
  y = regions.pooled({.method = Method::position_sensitive, .transposed = true}, x,
                     planes.joined(input_size.per_axis(2, 0)));
}

}  // namespace foothill::ops
