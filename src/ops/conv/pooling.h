// What max pooling and average pooling share.
#pragma once

#include "ops/core/windows.h"

namespace foothill::ops {

// Channels and `axes` more axes, with or without a batch.
inline void expect_images(const In& self, int axes) {
  self.built_for(kFloats | kSigned | kU8);
  self.expect_rank(axes + 1, axes + 2);
  require(!self.shape().last(axes).contains(0), "Tensor {} of shape {} has nothing to pool.", self.name(),
          self.shape());
}

inline void expect_gradient(const In& gradOutput, const Dims& shape) {
  gradOutput.built_for(kFloats);
  gradOutput.expect_shape(shape);
}

struct Pooling {
  Pooling(const In& self, int axes, const Ints& kernelSize, const Ints& stride, const Ints& padding,
          const Ints& dilation, bool ceil_mode)
      : windows(windows_of(kernelSize.per_axis(axes, 1), stride, padding, dilation)) {
    expect_images(self, axes);
    for (const prim::Window& window : windows) {
      require(window.padding <= window.size / 2, "{} is {}, more than half of a kernel of {}.",
              padding.name(), window.padding, window.size);
    }
    shape = windowed_shape(self, windows, ceil_mode);
  }

  int64_t places() const { return shape.last(std::ssize(windows)).product(); }

  std::vector<prim::Window> windows;
  Dims shape;
};

}  // namespace foothill::ops
