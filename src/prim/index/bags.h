// Sums and maxima of groups of a table's rows, without gathering the rows first.
#pragma once

#include <string_view>

namespace foothill::prim {

// Reads a table [R, D] of a model float; i64 indices [N], which have been checked or are kNoIndex; the bags'
// checked starts [B], of which the last runs to the end; and optional f32 factors [N]. Writes f32 sums [B,
// D]. Given a second result, it writes maxima instead, and there the first i64 index that has each. An empty
// bag gets zeros.
struct FoldBags {
  static constexpr std::string_view kName = "fold_bags";
};

}  // namespace foothill::prim
