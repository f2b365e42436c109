// Images to columns of patches, and back.
#include "ops/windows.h"
#include "prim/pad.h"
#include "prim/resample.h"

namespace foothill::ops {
namespace {

using prim::Window;

struct Patches {
  Patches(const In& images, const Ints& kernelSize, const Ints& dilation, const Ints& padding,
          const Ints& stride) {
    images.expect_rank(3, 4);
    require(!stride.empty(), "stride is empty.");
    windows = windows_of(kernelSize.per_axis(2, 1), stride, padding, dilation);
    const Dims windowed = windowed_shape(images, windows);
    const Dims planes = windowed.first(images.rank() - 2);
    apart = planes.joined({windows[0].size, windows[1].size}).joined(windowed.last(2));
    check_shape(apart);
    columns = planes.with(planes.size() - 1, planes.back() * windows[0].size * windows[1].size)
                  .joined({windowed.last(2).product()});
  }

  std::vector<Window> windows;
  Dims apart;    // [..., C, kh, kw, H', W']
  Dims columns;  // [..., C kh kw, H' W']
};

// From an axis of [taps, places] to the axis of the image.
prim::Taps overlaps(const Window& window, int64_t places, int64_t length) {
  prim::Taps taps(length);
  for (int64_t tap = 0; tap < window.size; ++tap) {
    for (int64_t place = 0; place < places; ++place) {
      const int64_t source = window.source(place, tap);
      if (source >= 0 && source < length) taps.add(source, 1);
      taps.finish_output();
    }
  }
  return taps.transposed();
}

}  // namespace

ACLNN_OP(Im2col, "aclnn_im2col.h", In self, Ints kernelSize, Ints dilation, Ints padding, Ints stride,
         Out out) {
  const Patches patches(self, kernelSize, dilation, padding, stride);
  out.expect_shape(patches.columns);
  if (out.numel() == 0) return;
  const Window& down = patches.windows[0];
  const Window& across = patches.windows[1];
  const Dims margins = Dims::filled(self.rank() - 2, 0).joined({down.padding, across.padding});
  const Tensor zero = self.plan().full({}, 0, self.dtype());
  const Tensor padded =
      down.padding + across.padding > 0 ? prim::pad(self, margins, margins, zero) : Tensor(self);
  const int64_t width = padded.size(-1);
  const Dims strides = dense_strides(padded.shape())
                           .first(self.rank() - 2)
                           .joined({checked_mul(down.dilation, width), across.dilation,
                                    checked_mul(down.stride, width), across.stride});
  out = padded.strided(patches.apart, strides, 0).as(patches.columns);
}

ACLNN_OP(Im2colBackward, "aclnn_im2col_backward.h", In gradOutput, Ints inputSize, Ints kernelSize,
         Ints dilation, Ints padding, Ints stride, Out out) {
  gradOutput.built_for(kFloats | kBool);
  out.expect_dtype_of(gradOutput);
  const Patches patches(out, kernelSize, dilation, padding, stride);
  out.expect_shape(out.shape().first(out.rank() - 2).joined(inputSize.per_axis(2, 0)));
  gradOutput.expect_shape(patches.columns);
  if (out.numel() == 0) return;
  const Tensor columns = cast(gradOutput, is_floating(gradOutput.dtype()) ? gradOutput.dtype() : DType::f32);
  const Dims places = patches.apart.last(2);
  const prim::Taps down = overlaps(patches.windows[0], places[0], out.size(-2));
  const prim::Taps across = overlaps(patches.windows[1], places[1], out.size(-1));
  const Dims by_axis = out.shape().first(out.rank() - 2).joined({down.inputs(), across.inputs()});
  out.assign_converted(
      prim::resample(columns.as(patches.apart).transpose(-3, -2).as(by_axis), {down, across}));
}

}  // namespace foothill::ops
