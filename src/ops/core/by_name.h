// A call of a by-name operator, and the built-in ones.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "ops/core/arguments.h"

namespace foothill::ops {

using Attribute = std::variant<bool, int64_t, double, std::string, DType, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::vector<int64_t>>>;
// In the order in which they were given, by which authors' functions read them.
using Attributes = std::vector<std::pair<std::string, Attribute>>;

struct NamedCall {
  std::span<Descriptor* const> inputs;  // null where an optional one is left out
  std::span<Descriptor* const> outputs;
  const Attributes& attributes;
  // Reads a dense tensor in device memory whose values the plan depends on, such as a list of axes.
  // Null where the stream is not known yet.
  const FunctionRef<void(void* host, const View& from)>* download;
};

// Every NAMED_OP, sorted by name. The generator defines it.
std::span<const Operator> named_operators();

// Records the operator. Refuses an input, output or attribute that it has no parameter for.
void lower_built_in(const Operator& op, const NamedCall& call, Plan& plan);

}  // namespace foothill::ops
