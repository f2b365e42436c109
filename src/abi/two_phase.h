// The two phases of every aclnn operator. The generated C functions only gather their arguments for these.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "abi/enum_code.h"
#include "ops/core/saved_arguments.h"

struct aclOpExecutor;

namespace foothill::abi {

// One C argument. The operator's parameter type says which member holds it.
union RawArgument {
  RawArgument(const void* value) : pointer(value) {}
  RawArgument(double value) : real(value) {}
  template <std::integral T>
  RawArgument(T value) : integer(static_cast<int64_t>(value)) {}

  const void* pointer;
  int64_t integer;
  double real;
};

// `most` is for GetMaxWorkspaceSize, whose answer must hold when a graph's task is updated. It serves
// operators whose temporaries do not depend on their lists of lengths, and adds room to stand in for outputs.
enum class WorkspaceSize : uint8_t { exact, most };

// Copies one argument for each of the operator's parameters.
ops::SavedArguments save_arguments(const ops::Operator& op, const RawArgument* raw);

// `caller` is the return address of the C function.
int32_t phase_one(const ops::Operator& op, std::initializer_list<RawArgument> arguments,
                  uint64_t* workspace_size, aclOpExecutor** executor, const void* caller,
                  WorkspaceSize size = WorkspaceSize::exact) noexcept;

int32_t phase_two(std::string_view name, void* workspace, uint64_t workspace_size, aclOpExecutor* executor,
                  void* stream) noexcept;

}  // namespace foothill::abi
