#pragma once

#include <cstdint>
#include <string_view>

namespace foothill::prim {

// Updates matrices [..., M, N]: zeros what lies below a diagonal, or else above it.
struct ClearTriangle {
  static constexpr std::string_view kName = "clear_triangle";
  int64_t diagonal;  // column - row, from -M to N
  bool below;
};

}  // namespace foothill::prim
