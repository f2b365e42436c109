// Counting, from which ranges, masks and positions are composed.
#pragma once

#include <cstdint>
#include <string_view>

namespace foothill {
class Plan;
class Tensor;
}  // namespace foothill

namespace foothill::prim {

// Operands: positions (i64, one axis).
struct Iota {
  static constexpr std::string_view kName = "iota";
};

// 0, 1, ..., count - 1, as i64.
Tensor iota(Plan& plan, int64_t count);

// Each element's position along `axis`, in a shape that broadcasts against `x`.
Tensor positions_along(const Tensor& x, int64_t axis);

}  // namespace foothill::prim
