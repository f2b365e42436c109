// The rules on shapes that every form of convolution shares.
#pragma once

#include "ops/core/windows.h"
#include "prim/conv/convolution.h"

namespace foothill::ops {

// Also checks the two tensors' ranks, and that they are of `dtypes`.
std::vector<prim::Window> windows_for(const In& input, const In& weight, const Ints& stride,
                                      const Ints& padding, const Ints& dilation, DTypeSet dtypes = kFloats);

inline const Ints kNoOutputPadding({"outputPadding"});

// Also checks that the channels suit the groups.
Dims output_shape(const In& input, const In& weight, std::span<const prim::Window> windows, bool transposed,
                  const Ints& outputPadding, const Int& groups);

void expect_bias(const In& bias, const In& output);

}  // namespace foothill::ops
