// The by-name convolutions and their gradients.
#include "ops/convolution.h"
#include "ops/cube.h"
#include "plan/descriptor.h"

namespace foothill::ops {
namespace {

using prim::Window;

// Each result has the shape and dtype of `like`.
struct NamedLayer {
  Tensor forward(const In& x, const In& filter, const In& bias, const In& like) const {
    const std::vector<Window> windows = checked_windows(x, filter, like);
    expect_bias(bias, like);
    return prim::convolve({windows, groups.or_else(1), cube_precision(x, filter)}, x, filter, bias, like);
  }

  Tensor transposed(const Ints& size, const In& y, const In& filter, const In& bias, const In& like) const {
    const std::vector<Window> windows = checked_windows(like, filter, y);
    like.expect_shape(size.dims());
    expect_bias(bias, like);
    return prim::convolve_transposed({windows, groups.or_else(1), cube_precision(y, filter)}, y, filter, bias,
                                     like);
  }

  Tensor filter_gradient(const In& x, const Ints& size, const In& dy, const In& like) const {
    const std::vector<Window> windows = checked_windows(x, like, dy);
    like.expect_shape(size.dims());
    return prim::weights_gradient({windows, groups.or_else(1), cube_precision(x, dy)}, x, dy, like);
  }

  std::vector<Window> checked_windows(const In& x, const In& filter, const In& y) const {
    expect_nchw(data_format, axes);
    for (const In& tensor : {x, filter, y}) tensor.expect_present();
    x.expect_rank(axes + 2);
    for (const In& tensor : {x, filter}) {
      const Format order = tensor.descriptor()->original_format;
      if (order == Format::nhwc || order == Format::hwcn || order == Format::ndhwc) {
        not_built("Convolving {} in format {}", tensor.name(), order);
      }
    }
    std::vector<Window> windows =
        windows_for(x, filter, planar(strides, 2, axes), even_pads(pads, axes), planar(dilations, 2, axes));
    y.expect(kFloats);
    y.expect_shape(
        output_shape(x, filter, windows, false, kNoOutputPadding, {groups.name(), groups.or_else(1)}));
    return windows;
  }

  int axes;
  const Ints& strides;
  const Ints& pads;
  const Ints& dilations;
  const Int& groups;
  const Text& data_format;
};

}  // namespace

NAMED_OP(Conv2D, In x, In filter, Opt<In> bias, Out y, Attr<Ints> strides, Attr<Ints> pads,
         Opt<Attr<Ints>> dilations, Opt<Attr<Int>> groups, Opt<Attr<Text>> data_format) {
  y = NamedLayer{2, strides, pads, dilations, groups, data_format}.forward(x, filter, bias, y);
}

NAMED_OP(Conv2DBackpropInput, Ints input_size, In filter, In out_backprop, Out y, Attr<Ints> strides,
         Attr<Ints> pads, Opt<Attr<Ints>> dilations, Opt<Attr<Int>> groups, Opt<Attr<Text>> data_format) {
  y = NamedLayer{2, strides, pads, dilations, groups, data_format}.transposed(input_size, out_backprop,
                                                                              filter, In({"bias"}), y);
}

// input_size is the shape of y, which settles what output_padding adds.
NAMED_OP(Conv2DTranspose, Ints input_size, In x, In filter, Opt<In> bias, Out y, Attr<Ints> strides,
         Attr<Ints> pads, Opt<Attr<Ints>> dilations, Opt<Attr<Int>> groups, Opt<Attr<Text>> data_format,
         Opt<Attr<Ints>> output_padding) {
  output_padding.expect_size(4);
  y = NamedLayer{2, strides, pads, dilations, groups, data_format}.transposed(input_size, x, filter, bias, y);
}

NAMED_OP(Conv2DBackpropFilter, In x, Ints filter_size, In out_backprop, Out y, Attr<Ints> strides,
         Attr<Ints> pads, Opt<Attr<Ints>> dilations, Opt<Attr<Int>> groups, Opt<Attr<Text>> data_format) {
  y = NamedLayer{2, strides, pads, dilations, groups, data_format}.filter_gradient(x, filter_size,
                                                                                   out_backprop, y);
}

NAMED_OP(Conv3D, In x, In filter, Opt<In> bias, Out y, Attr<Ints> strides, Attr<Ints> pads,
         Opt<Attr<Ints>> dilations, Opt<Attr<Int>> groups, Opt<Attr<Text>> data_format) {
  y = NamedLayer{3, strides, pads, dilations, groups, data_format}.forward(x, filter, bias, y);
}

NAMED_OP(Conv3DBackpropInput, Ints input_size, In filter, In out_backprop, Out y, Attr<Ints> strides,
         Attr<Ints> pads, Opt<Attr<Ints>> dilations, Opt<Attr<Int>> groups, Opt<Attr<Text>> data_format) {
  y = NamedLayer{3, strides, pads, dilations, groups, data_format}.transposed(input_size, out_backprop,
                                                                              filter, In({"bias"}), y);
}

NAMED_OP(Conv3DTranspose, Ints input_size, In x, In filter, Opt<In> bias, Out y, Attr<Ints> strides,
         Attr<Ints> pads, Opt<Attr<Ints>> dilations, Opt<Attr<Int>> groups, Opt<Attr<Text>> data_format,
         Opt<Attr<Ints>> output_padding) {
  output_padding.expect_size(5);
  y = NamedLayer{3, strides, pads, dilations, groups, data_format}.transposed(input_size, x, filter, bias, y);
}

NAMED_OP(Conv3DBackpropFilter, In x, Ints filter_size, In out_backprop, Out y, Attr<Ints> strides,
         Attr<Ints> pads, Opt<Attr<Ints>> dilations, Opt<Attr<Int>> groups, Opt<Attr<Text>> data_format) {
  y = NamedLayer{3, strides, pads, dilations, groups, data_format}.filter_gradient(x, filter_size,
                                                                                   out_backprop, y);
}

}  // namespace foothill::ops
