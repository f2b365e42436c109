// Tensors that a caller may leave out.
#pragma once

#include "ops/core/parameters.h"

namespace foothill::ops {

// Clients pass null or an empty tensor for what they do not use.
inline bool is_given(const In& tensor) { return tensor.present() && tensor.numel() > 0; }

// For arguments whose use Foothill has not built.
inline void expect_not_given(std::initializer_list<In> tensors) {
  for (const In& tensor : tensors) {
    if (is_given(tensor)) not_built("This operator with {}", tensor.name());
  }
}

// For an optional output that other arguments make necessary.
inline void assign_needed(const Out& out, const Tensor& value) {
  out.expect_present();
  out = value;
}

// An output that is not wanted may be null, and is left alone.
inline void assign_if(bool wanted, const Out& out, const Tensor& value) {
  if (wanted) assign_needed(out, value);
}
inline void assign_if(bool wanted, const Out& out, const Tensor& value, const Dims& shape) {
  if (wanted) assign_needed(out, value.as(shape));
}

}  // namespace foothill::ops
