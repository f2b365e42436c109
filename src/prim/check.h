// Checks of argument values that are in device memory, and so run on the stream.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// How a failed check is reported.
enum class CheckKind : uint8_t {
  bad_data,
  bad_index,
  not_built,  // the rule's text then names the missing thing
};

// Operands: holds (bool).
struct Check {
  static constexpr std::string_view kName = "check";
  std::string rule;
  CheckKind breach;
};

// Faults with the sentence `rule` unless all of `holds` is true. What is recorded afterwards is then skipped.
void check(const Tensor& holds, std::string rule, CheckKind breach = CheckKind::bad_data);

}  // namespace foothill::prim
