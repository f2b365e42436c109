#pragma once

#include <string_view>

namespace foothill::prim {

// Reads logits [B, V] of a model float, and for each row an optional i64 k, from 1 to V, and an optional f32
// p. Writes the logits, with minus infinity for those below the k-th best, and then for the worst whose
// probabilities add up to at most 1 - p. The best stays.
struct TopKTopP {
  static constexpr std::string_view kName = "top_k_top_p";
};

}  // namespace foothill::prim
