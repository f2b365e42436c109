// The distance of each row of one matrix from each row of another.
#pragma once

#include <string_view>

namespace foothill::prim {

// Reads a [batch, M, D] and b [batch, D, N], in f32. Writes the norms of order `p` of their differences
// [batch, M, N].
struct Distances {
  static constexpr std::string_view kName = "distances";
  double p;
};

}  // namespace foothill::prim
