// Rotary position embeddings: x * cos + rotate(x) * sin, where rotate turns each pair (a, b) into (-b, a).
#pragma once

#include "plan/tensor.h"

namespace foothill::ops {

// Which elements of the last axis make a pair.
enum class Pairing : uint8_t {
  half,             // i and i + D/2, as in GPT-NeoX
  interleave,       // 2i and 2i + 1, as in GPT-J
  interleave_half,  // 2i and 2i + 1, whose results go to i and i + D/2, as in DeepSeek's MLA
};

// cos and sin have a value for each element, and broadcast to x. The result is in the compute type.
Tensor rotary(const Tensor& x, const Tensor& cos, const Tensor& sin, Pairing pairing);

// The same for as many leading elements of the last axis as cos has. The rest pass through.
Tensor partial_rotary(const Tensor& x, const Tensor& cos, const Tensor& sin, Pairing pairing);

}  // namespace foothill::ops
