// A copy of a call's arguments. It outlives the caller's descriptors, so the call can be planned again.
#pragma once

#include <variant>

#include "ops/core/arguments.h"
#include "plan/descriptor.h"

namespace foothill::ops {

struct SavedArguments {
  // One tensor or a list of them, by their place in `tensors`.
  struct Tensors {
    size_t first;
    size_t count;
  };
  // A null pointer is std::monostate.
  using Value = std::variant<std::monostate, Tensors, Scalar, std::vector<Scalar>, std::vector<int64_t>,
                             std::vector<bool>, std::vector<double>, std::string, int64_t, double>;

  std::vector<Value> values;  // one for each parameter
  std::vector<Descriptor> tensors;
  std::vector<std::vector<std::byte>> host_data;  // what the tensors on the host point at

  std::span<Descriptor> tensors_of(size_t parameter);
};

// Runs the operator's body on them.
void lower(const Operator& op, SavedArguments& arguments, Plan& plan);

}  // namespace foothill::ops
