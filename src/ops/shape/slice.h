// Slice's window, and the choice among the chip's three kernels for it.
#pragma once

#include <cstdint>

#include "plan/tensor.h"

namespace foothill::ops {

// Lies within its tensor, and has no negative entry.
struct Window {
  Dims offsets;
  Dims sizes;
};

// A negative offset counts from the end, and a size of -1 reaches it. Refuses a window that leaves `shape`.
Window window_in(const Dims& shape, const Dims& offsets, const Dims& sizes);

// The window as a view. The route that the chip would take goes to the debug log.
Tensor slice(const Tensor& x, const Window& window);

}  // namespace foothill::ops
