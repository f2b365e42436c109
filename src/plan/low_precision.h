// What the planner does about the 8- and 4-bit types and about fp16 overflow, so that kernels need not.
#pragma once

#include <vector>

#include "device/launch.h"

namespace foothill {

// Whether the launch has an 8-bit float or 4-bit operand that its kernel would have to compute with.
bool computes_on_low_bits(const Launch& launch);

bool needs_unpacking(const Launch& step);

// Puts a byte for each element in the place of every 4-bit operand. The new temporaries join `bytes`.
void unpack_nibbles(std::vector<Launch>& steps, std::vector<int64_t>& bytes);

// Holds every computed fp16 value within +-65504. It needs no temporaries.
void saturate_fp16(std::vector<Launch>& steps);

}  // namespace foothill
