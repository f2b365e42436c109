// Rules on arguments that only the data can break.
#pragma once

#include <string>
#include <string_view>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Operands: holds (bool).
struct Check {
  static constexpr std::string_view kName = "check";
  std::string rule;
};

// Faults with the sentence `rule` unless all of `holds` is true. What is recorded afterwards is then skipped.
void check(const Tensor& holds, std::string rule);

}  // namespace foothill::prim
