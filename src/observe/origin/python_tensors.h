// The exact sizes of the tensors that a kernel is given. A launch has only their addresses, and torch_npu's
// allocator reports blocks that are rounded up, which would hide a mask that is a little too wide.
#pragma once

#include <vector>

#include "base/view.h"

namespace foothill::observe {

// The storages of the tensors among the innermost Python frame's variables, and in its tuples and lists.
// Empty unless that frame is Triton's or Inductor's launcher.
std::vector<ByteRange> storages_in_python_frame();

}  // namespace foothill::observe
