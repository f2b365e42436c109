// The private formats, which cut a tensor into padded blocks. See docs/reference/numerics.md.
#pragma once

#include "plan/descriptor.h"
#include "plan/tensor.h"

namespace foothill {

// Whether the caller's memory is in a private format.
bool has_private_format(const Descriptor& descriptor);

// The shape in which a descriptor's private format stores it.
Dims storage_shape_of(const Descriptor& descriptor, std::string_view name);

// How many elements the caller's memory must hold: with the padding, for a private format.
int64_t stored_numel(const Descriptor& descriptor, std::string_view name);

// The descriptor's elements, as they are now, in a plain temporary. Costs nothing if they are never read.
Tensor load_private_format(Plan& plan, const Descriptor& descriptor, std::string_view name);

// The storage of whole matrices in FRACTAL_NZ or its kin, as [batch, lines, pieces, C0], for a kernel that
// reads blocks. A line runs along the view's axis of stride 1. Absent for any other descriptor.
Tensor matrix_blocks(Plan& plan, const Descriptor& descriptor, std::string_view name);

// Assigns `value`, which has the descriptor's shape, and zeros to the padding.
void assign_private_format(const Descriptor& descriptor, std::string_view name, const Tensor& value);

}  // namespace foothill
