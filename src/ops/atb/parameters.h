// What the heads of ATB's operations share.
#pragma once

#include <algorithm>
#include <tuple>
#include "ops/core/op.h"

namespace foothill::ops {

// An int32 tensor that may be on the host: a length for each sequence, or two rows of them.
using Lengths = In;
using UInt32 = Int;

namespace atb {

// Refuses a mode that is not among those built, for which no permitted source gives the formula.
template <class T>
void built_for(const Value<T>& mode, std::initializer_list<std::type_identity_t<T>> built) {
  if (std::ranges::find(built, *mode) != built.end()) return;
  not_built("The mode with {} = {}", mode.name(), static_cast<double>(*mode));
}

// The tensor if the mode has a use for it, and otherwise an absent one.
template <class T>
T used_if(bool is_used, const T& tensor) {
  if (!is_used) return T(tensor.name());
  tensor.expect_present();
  return tensor;
}

bool is_on_host(const Lengths& lengths);
// Its values, or those of one of its two rows. Absent if it is.
Ints host_values(const Lengths& lengths, int row = 0);

}  // namespace atb
}  // namespace foothill::ops
