// The sliding window of a convolution or a pooling, along one axis.
#pragma once

#include <cstdint>

namespace foothill::prim {

struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  // From its first tap to its last.
  int64_t span() const { return (size - 1) * dilation + 1; }
  // Where a tap of the window at one place falls, which may be in the padding.
  int64_t source(int64_t place, int64_t tap) const { return place * stride + tap * dilation - padding; }
};

}  // namespace foothill::prim
