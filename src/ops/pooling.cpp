// Max and average pooling.
#include <algorithm>

#include "ops/copy.h"
#include "ops/windows.h"
#include "prim/index.h"
#include "prim/max_pool.h"
#include "prim/resample.h"

namespace foothill::ops {
namespace {

using prim::Taps;
using prim::Window;

// Channels and `axes` more axes, with or without a batch.
void expect_images(const In& self, int axes) {
  self.built_for(kFloats | kSigned | kU8);
  self.expect_rank(axes + 1, axes + 2);
  require(!self.shape().last(axes).contains(0), "Tensor {} of shape {} has nothing to pool.", self.name(),
          self.shape());
}

struct Pooling {
  Pooling(const In& self, int axes, const Ints& kernelSize, const Ints& stride, const Ints& padding,
          const Ints& dilation, bool ceil_mode)
      : windows(windows_of(kernelSize.per_axis(axes, 1), stride, padding, dilation)) {
    expect_images(self, axes);
    for (const Window& window : windows) {
      require(window.padding <= window.size / 2, "{} is {}, more than half of a kernel of {}.",
              padding.name(), window.padding, window.size);
    }
    shape = windowed_shape(self, windows, ceil_mode);
  }

  int64_t places() const { return shape.last(std::ssize(windows)).product(); }

  std::pair<Tensor, Tensor> maxima(const In& self, DType positions = DType::i32, int64_t row = 0) const {
    return prim::max_pool(self, windows, shape, positions, row);
  }

  std::vector<Window> windows;
  Dims shape;
};

// The chip keeps a bit for each tap and place, in blocks of 32 bytes. What it means is private to the two
// operators, so we keep positions there instead.
Dims mask_shape(const Pooling& pooling) {
  const int64_t taps = pooling.windows[0].size * pooling.windows[1].size;
  const Dims shape =
      pooling.shape.first(pooling.shape.size() - 2).joined({taps, (ceil_div(pooling.places(), 16) + 1) * 32});
  check_shape(shape);
  return shape;
}

// That leaves two bytes for each tap and place. Only a window of one tap has no room, and it needs none.
bool mask_holds_positions(const Pooling& pooling) { return mask_shape(pooling).last(2)[0] > 1; }

void expect_gradient(const In& gradOutput, const Dims& shape) {
  gradOutput.built_for(kFloats);
  gradOutput.expect_shape(shape);
}

// The divisor of a box is the product of its sides, so each axis divides by its own.
std::vector<Taps> average_taps(const In& self, const Pooling& pooling, bool count_padding, int64_t divisor) {
  std::vector<Taps> axes;
  int64_t axis = -std::ssize(pooling.windows);
  for (const Window& window : pooling.windows) {
    Taps& taps = axes.emplace_back(self.size(axis));
    for (int64_t place = 0; place < pooling.shape[self.resolve(axis)]; ++place) {
      const int64_t start = window.source(place, 0);
      const int64_t stop = std::min(start + window.size, taps.inputs() + window.padding);
      const int64_t first = std::max<int64_t>(start, 0);
      const int64_t end = std::min(stop, taps.inputs());
      const int64_t side = count_padding ? stop - start : end - first;
      const double weight = 1.0 / (divisor == 0 ? side : axis == -1 ? divisor : 1);
      for (int64_t source = first; source < end; ++source) taps.add(source, weight);
      taps.finish_output();
    }
    ++axis;
  }
  return axes;
}

// Each sum is divided by its divisor, towards zero.
Tensor integer_average(const In& self, const Pooling& pooling, bool count_padding, int64_t divisor) {
  const auto pooled = [&](const Tensor& x, int64_t by) {
    return prim::resample(x, average_taps(self, pooling, count_padding, by));
  };
  double terms = 1;
  for (const Window& window : pooling.windows) terms *= static_cast<double>(window.size);
  check_exact_sums(largest_magnitude(self) * terms);
  const Tensor ones = self.plan().full(self.shape().last(std::ssize(pooling.windows)), 1, DType::f64);
  const Tensor divisors = map(Function::round, pooled(ones, 1) / pooled(ones, divisor));
  return map(Function::trunc_div, cast(pooled(cast(self, DType::f64), 1), DType::i64),
             cast(divisors, DType::i64));
}

void average(const In& self, const Pooling& pooling, bool count_padding, int64_t divisor, const Out& out) {
  out.expect_shape(pooling.shape);
  if (out.numel() == 0) return;
  out = is_integer(self.dtype()) ? integer_average(self, pooling, count_padding, divisor)
                                 : prim::resample(self, average_taps(self, pooling, count_padding, divisor));
}

void average_gradient(const In& gradOutput, const In& self, const Pooling& pooling, bool count_padding,
                      int64_t divisor, const Out& out) {
  expect_gradient(gradOutput, pooling.shape);
  out.expect_shape(self.shape());
  if (out.numel() == 0) return;
  out = prim::resample_transposed(gradOutput, average_taps(self, pooling, count_padding, divisor));
}

std::vector<Taps> adaptive_taps(const In& self, const Dims& sizes) {
  std::vector<Taps> axes;
  int64_t axis = -sizes.size();
  for (const int64_t places : sizes) {
    Taps& taps = axes.emplace_back(self.size(axis++));
    for (int64_t place = 0; place < places; ++place) {
      const int64_t end = ceil_div(checked_mul(place + 1, taps.inputs()), places);
      const int64_t first = place * taps.inputs() / places;
      for (int64_t source = first; source < end; ++source) taps.add(source, 1.0 / (end - first));
      taps.finish_output();
    }
  }
  return axes;
}

void adaptive_average(const In& self, int axes, const Ints& outputSize, const Out& out) {
  self.built_for(kFloats);
  expect_images(self, axes);
  const Dims sizes = outputSize.per_axis(axes, 0);
  out.expect_shape(self.shape().first(self.rank() - axes).joined(sizes));
  if (out.numel() > 0) out = prim::resample(self, adaptive_taps(self, sizes));
}

void adaptive_average_gradient(const In& gradOutput, const In& self, int axes, const Out& out) {
  expect_images(self, axes);
  gradOutput.expect_rank(self.rank());
  const Dims sizes = gradOutput.shape().last(axes);
  expect_gradient(gradOutput, self.shape().first(self.rank() - axes).joined(sizes));
  out.expect_shape(self.shape());
  if (out.numel() > 0) out = prim::resample_transposed(gradOutput, adaptive_taps(self, sizes));
}

void maxima_with_indices(const In& self, const Pooling& pooling, const Out& out, const Out& indices) {
  indices.expect(kIndices);
  const auto [maxima, positions] = pooling.maxima(self, indices.dtype(), pooling.places());
  out = maxima;
  indices = positions.as(pooling.shape);
}

Tensor maxima_gradient(const In& gradOutput, const In& self, const In& indices, int axes,
                       const Dims& pooled) {
  expect_gradient(gradOutput, pooled);
  indices.expect(kIndices);
  indices.expect_shape(pooled);
  return prim::max_pool_gradient(gradOutput, indices, self.shape(), axes);
}

void adaptive_maxima(const In& self, int axes, const Ints& outputSize, const Out& out, const Out& indices) {
  expect_images(self, axes);
  indices.expect(kIndices);
  out.expect_shape(self.shape().first(self.rank() - axes).joined(outputSize.per_axis(axes, 0)));
  indices.expect_shape(out.shape());
  if (out.numel() == 0) return;
  const auto [maxima, positions] = prim::adaptive_max_pool(self, axes, out.shape(), indices.dtype());
  out = maxima;
  indices = positions;
}

Tensor adaptive_maxima_gradient(const In& gradOutput, const In& self, const In& indices, int axes) {
  expect_images(self, axes);
  gradOutput.expect_rank(self.rank());
  return maxima_gradient(gradOutput, self, indices, axes,
                         self.shape().first(self.rank() - axes).joined(gradOutput.shape().last(axes)));
}

void unpool(const In& self, const In& indices, int axes, const Ints& outputSize, const Out& out) {
  self.expect_rank(axes + 1, axes + 2);
  indices.expect(kIndices);
  indices.expect_shape(self.shape());
  outputSize.expect_size(axes);
  const Dims planes = self.shape().first(self.rank() - axes);
  out.expect_shape(planes.joined(outputSize.per_axis(axes, 0)));
  const auto rows = [&](const Tensor& x) { return x.as({planes.product(), x.shape().last(axes).product()}); };
  const prim::IndexRule rule{.name = "indices"};
  prim::check_index(indices, out.shape().last(axes).product(), rule);
  const Tensor spread = self.plan().copy(self.plan().full(out.shape(), 0, self.dtype()));
  prim::scatter(rows(spread), 1, rows(indices), rows(self), prim::Combine::replace, rule);
  out = spread;
}

void allow_no_dilation(const Ints& dilation) {
  chips_require(kA2 | kA3, std::ranges::all_of(dilation, [](int64_t step) { return step <= 1; }),
                {"pytorch:docs/zh/api/native_api/pytorch_2-13-0/torch-nn-functional.md"},
                "dilation is {}, but must be 1.", dilation);
}

const Ints kNoDilation({"dilation"});

// The chip may average on its cube unit, but how it rounds there is not on record.
void check_mode(const Int8& cubeMathType) { cubeMathType.within(0, 4); }

// These lists are in the order of NHWC, although x is not.
Pooling max_pooling_by_name(const In& x, const Ints& ksize, const Ints& strides, const Ints& pads,
                            const Ints& dilation, const Flag& ceil_mode) {
  return {x,
          2,
          planar(ksize, 1),
          planar(strides, 1),
          planar(pads, 1),
          planar(dilation, 1),
          ceil_mode.or_else(false)};
}

Pooling average_pooling_by_name(const In& x, const Ints& ksize, const Ints& strides, const Text& padding_mode,
                                const Ints& pads, const Text& data_format, const Flag& global_pooling,
                                const Flag& ceil_mode) {
  expect_nchw(data_format);
  if (padding_mode.or_else("CALCULATED") != "CALCULATED") not_built("The padding_mode {:?}", *padding_mode);
  if (global_pooling.or_else(false)) not_built("Average pooling with global_pooling");
  return {x, 2, planar(ksize, 2), planar(strides, 2), even_pads(pads), kNoDilation, ceil_mode.or_else(false)};
}

}  // namespace

ACLNN_OP(MaxPool2dWithMask, "aclnn_max_pool2d_with_indices.h", In self, Ints kernelSize, Ints stride,
         Ints padding, Ints dilation, Flag ceilMode, Out out, Out indices) {
  allow_no_dilation(dilation);
  const Pooling pooling(self, 2, kernelSize, stride, padding, dilation, ceilMode);
  indices.expect(kI8);
  indices.expect_shape(mask_shape(pooling));
  const int64_t row = mask_holds_positions(pooling) ? indices.shape().last(2).product() : 0;
  const auto [maxima, mask] = pooling.maxima(self, DType::i8, row);
  out = maxima;
  indices = mask.present() ? mask.as(indices.shape()) : full_like(indices, 0);
}

ACLNN_OP(MaxPool2dWithMaskBackward, "aclnn_max_pool2d_with_indices_backward.h", In gradOutput, In self,
         In indices, Ints kernelSize, Ints stride, Ints padding, Ints dilation, Flag ceilMode,
         Out gradInput) {
  const Pooling pooling(self, 2, kernelSize, stride, padding, dilation, ceilMode);
  expect_gradient(gradOutput, pooling.shape);
  indices.expect(kI8);
  indices.expect_shape(mask_shape(pooling));
  const Tensor positions = mask_holds_positions(pooling)
                               ? Tensor(indices)
                               : pooling.maxima(self, DType::i32, pooling.places()).second;
  gradInput = prim::max_pool_gradient(gradOutput, positions, self.shape());
}

ACLNN_OP(MaxPool2dWithIndices, "aclnn_max_pool2d_with_indices.h", In self, Ints kernelSize, Ints stride,
         Ints padding, Ints dilation, Flag ceilMode, Out out, Out indices) {
  allow_no_dilation(dilation);
  maxima_with_indices(self, {self, 2, kernelSize, stride, padding, dilation, ceilMode}, out, indices);
}

ACLNN_OP(MaxPool2dWithIndicesBackward, "aclnn_max_pool2d_with_indices_backward.h", In gradOutput, In self,
         In indices, Ints kernelSize, Ints stride, Ints padding, Ints dilation, Flag ceilMode,
         Out gradInput) {
  allow_only_labelled_images(self);
  indices.allow(only_on(kA2 | kA3, kI32), kImageFormatsReport);
  const Pooling pooling(self, 2, kernelSize, stride, padding, dilation, ceilMode);
  gradInput = maxima_gradient(gradOutput, self, indices, 2, pooling.shape);
}

ACLNN_OP(MaxPool3dWithArgmax, "aclnn_max_pool3d_with_argmax.h", In self, Ints kernelSize, Ints stride,
         Ints padding, Ints dilation, Flag ceilMode, Out out, Out indices) {
  allow_no_dilation(dilation);
  maxima_with_indices(self, {self, 3, kernelSize, stride, padding, dilation, ceilMode}, out, indices);
}

ACLNN_OP(MaxPool3dWithArgmaxBackward, "aclnn_max_pool3d_with_argmax_backward.h", In gradOutput, In self,
         In indices, Ints kernelSize, Ints stride, Ints padding, Ints dilation, Flag ceilMode,
         Out gradInput) {
  const Pooling pooling(self, 3, kernelSize, stride, padding, dilation, ceilMode);
  gradInput = maxima_gradient(gradOutput, self, indices, 3, pooling.shape);
}

ACLNN_OP(AdaptiveMaxPool2d, "aclnn_adaptive_max_pool2d.h", In self, Ints outputSize, Out outputOut,
         Out indicesOut) {
  adaptive_maxima(self, 2, outputSize, outputOut, indicesOut);
}
ACLNN_OP(AdaptiveMaxPool3d, "aclnn_adaptive_max_pool3d.h", In self, Ints outputSize, Out outputOut,
         Out indicesOut) {
  adaptive_maxima(self, 3, outputSize, outputOut, indicesOut);
}
ACLNN_OP(AdaptiveMaxPool2dBackward, "aclnn_adaptive_max_pool2d_backward.h", In gradOutput, In self,
         In indices, Out gradInput) {
  gradInput = adaptive_maxima_gradient(gradOutput, self, indices, 2);
}
ACLNN_OP(AdaptiveMaxPool3dBackward, "aclnn_adaptive_max_pool3d_backward.h", In gradOutput, In self,
         In indices, Out gradInput) {
  gradInput = adaptive_maxima_gradient(gradOutput, self, indices, 3);
}

ACLNN_OP(MaxUnpool2d, "aclnn_max_unpool2d.h", In self, In indices, Ints outputSize, Out out) {
  unpool(self, indices, 2, outputSize, out);
}

// As in PyTorch, the stride and padding are only checked: outputSize already follows from them.
ACLNN_OP(MaxUnpool3d, "aclnn_max_unpool3d.h", In self, In indices, Ints outputSize, Ints stride, Ints padding,
         Out out) {
  stride.per_axis(3, 1);
  padding.per_axis(3, 0);
  unpool(self, indices, 3, outputSize, out);
}

ACLNN_OP(MaxPool, "aclnn_max_pool.h", In self, Ints kernelShape, Ints strides, Int autoPad, Ints pads,
         Ints dilations, Int ceilMode, Out out) {
  if (autoPad != 0) not_built("Max pooling with autoPad {}", *autoPad);
  // Four pads give both ends of both axes.
  const bool both_ends = pads.size() == 4;
  if (both_ends && std::ranges::count(pads, pads[0]) != 4) not_built("Max pooling with uneven pads {}", pads);
  const Ints padding = both_ends ? Ints(pads.name(), {pads[0]}) : pads;
  out = Pooling(self, 2, kernelShape, strides, padding, dilations, ceilMode.within(0, 1) == 1)
            .maxima(self)
            .first;
}

ACLNN_OP(AvgPool2d, "aclnn_avgpool2d.h", In self, Ints kernelSize, Ints strides, Ints paddings, Flag ceilMode,
         Flag countIncludePad, Int divisorOverride, Int8 cubeMathType, Out out) {
  allow_only_labelled_images(self);
  check_mode(cubeMathType);
  const Pooling pooling(self, 2, kernelSize, strides, paddings, kNoDilation, ceilMode);
  average(self, pooling, countIncludePad, divisorOverride, out);
}

ACLNN_OP(AvgPool2dBackward, "aclnn_avgpool2d_backward.h", In gradOutput, In self, Ints kernelSize,
         Ints stride, Ints padding, Flag ceilMode, Flag countIncludePad, Int divisorOverride,
         Int8 cubeMathType, Out gradInput) {
  check_mode(cubeMathType);
  const Pooling pooling(self, 2, kernelSize, stride, padding, kNoDilation, ceilMode);
  average_gradient(gradOutput, self, pooling, countIncludePad, divisorOverride, gradInput);
}

ACLNN_OP(AvgPool3d, "aclnn_avgpool3d.h", In self, Ints kernelSize, Ints stride, Ints padding, Flag ceilMode,
         Flag countIncludePad, Int divisorOverride, Out out) {
  const Pooling pooling(self, 3, kernelSize, stride, padding, kNoDilation, ceilMode);
  average(self, pooling, countIncludePad, divisorOverride, out);
}

ACLNN_OP(AvgPool3dBackward, "aclnn_avgpool3d_backward.h", In gradOutput, In self, Ints kernelSize,
         Ints stride, Ints padding, Flag ceilMode, Flag countIncludePad, Int divisorOverride, Out gradInput) {
  const Pooling pooling(self, 3, kernelSize, stride, padding, kNoDilation, ceilMode);
  average_gradient(gradOutput, self, pooling, countIncludePad, divisorOverride, gradInput);
}

ACLNN_OP(AdaptiveAvgPool2d, "aclnn_adaptive_avg_pool2d.h", In self, Ints outputSize, Out out) {
  allow_only_labelled_images(self);
  adaptive_average(self, 2, outputSize, out);
}
ACLNN_OP(AdaptiveAvgPool3d, "aclnn_adaptive_avg_pool3d.h", In self, Ints outputSize, Out out) {
  adaptive_average(self, 3, outputSize, out);
}
ACLNN_OP(AdaptiveAvgPool2dBackward, "aclnn_adaptive_avg_pool2d_backward.h", In gradOutput, In self, Out out) {
  adaptive_average_gradient(gradOutput, self, 2, out);
}
ACLNN_OP(AdaptiveAvgPool3dBackward, "aclnn_adaptive_avg_pool3d_backward.h", In gradOutput, In self, Out out) {
  adaptive_average_gradient(gradOutput, self, 3, out);
}

// Only the gradient can read the chip's argmax. Ours finds the maxima again in x, so argmax holds zeros.
NAMED_OP(MaxPoolWithArgmaxV1, In x, Out y, Out argmax, Attr<Ints> ksize, Attr<Ints> strides, Attr<Ints> pads,
         Opt<Attr<Ints>> dilation, Opt<Attr<Flag>> ceil_mode) {
  assign_dense(y, max_pooling_by_name(x, ksize, strides, pads, dilation, ceil_mode).maxima(x).first);
  argmax.expect_present();
  argmax = full_like(argmax, 0);
}

NAMED_OP(MaxPoolGradWithArgmaxV1, In x, In grad, In argmax, Out y, Attr<Ints> ksize, Attr<Ints> strides,
         Attr<Ints> pads, Opt<Attr<Ints>> dilations, Opt<Attr<Flag>> ceil_mode) {
  const Pooling pooling = max_pooling_by_name(x, ksize, strides, pads, dilations, ceil_mode);
  expect_gradient(grad, pooling.shape);
  argmax.expect_present();
  y = prim::max_pool_gradient(grad, pooling.maxima(x, DType::i32, pooling.places()).second, x.shape());
}

NAMED_OP(AvgPoolV2, In x, Out y, Attr<Ints> ksize, Attr<Ints> strides, Opt<Attr<Text>> padding_mode,
         Attr<Ints> pads, Opt<Attr<Text>> data_format, Opt<Attr<Flag>> global_pooling,
         Opt<Attr<Flag>> ceil_mode, Opt<Attr<Flag>> exclusive, Opt<Attr<Int>> divisor_override) {
  const Pooling pooling =
      average_pooling_by_name(x, ksize, strides, padding_mode, pads, data_format, global_pooling, ceil_mode);
  y.expect_present();
  average(x, pooling, !exclusive.or_else(true), divisor_override.or_else(0), y);
}

NAMED_OP(AvgPoolV2Grad, Ints orig_input_shape, In input_grad, Out out_grad, Attr<Ints> ksize,
         Attr<Ints> strides, Opt<Attr<Text>> padding_mode, Attr<Ints> pads, Opt<Attr<Text>> data_format,
         Opt<Attr<Flag>> global_pooling, Opt<Attr<Flag>> ceil_mode, Opt<Attr<Flag>> exclusive) {
  out_grad.expect_present();
  out_grad.expect_shape(orig_input_shape.dims());
  const Pooling pooling = average_pooling_by_name(out_grad, ksize, strides, padding_mode, pads, data_format,
                                                  global_pooling, ceil_mode);
  average_gradient(input_grad, out_grad, pooling, !exclusive.or_else(true), 0, out_grad);
}

NAMED_OP(AdaptiveAvgPool2d, In x, Out y, Attr<Ints> output_size) {
  y.expect_present();
  adaptive_average(x, 2, output_size, y);
}

NAMED_OP(AdaptiveAvgPool2dGrad, In input_grad, Out output_grad, Attr<Ints> orig_input_shape) {
  output_grad.expect_present();
  output_grad.expect_shape(orig_input_shape.dims());
  adaptive_average_gradient(input_grad, output_grad, 2, output_grad);
}

}  // namespace foothill::ops
