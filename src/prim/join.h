#pragma once

#include <span>

#include "plan/tensor.h"

namespace foothill::prim {

// The parts end to end along an axis, in the first one's dtype. Off that axis the others broadcast to it.
// Absent parts after the first are left out.
Tensor joined(std::span<const Tensor> parts, int axis);
inline Tensor joined(std::initializer_list<Tensor> parts, int axis) {
  return joined(std::span(parts.begin(), parts.size()), axis);
}

}  // namespace foothill::prim
