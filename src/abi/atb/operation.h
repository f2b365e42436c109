// ATB's operations, on the executors that aclnn calls use. The generated functions gather arguments for
// these.
#pragma once

#include "abi/atb/arguments.h"
#include "base/function_ref.h"

namespace foothill::abi {

atb::Status create_operation(atb::Operation** operation, FunctionRef<OperationParams()> params) noexcept;

// `*operation` is used again unless it is null.
atb::Status first_phase(const ops::Operator& op, std::initializer_list<RawArgument> arguments,
                        uint64_t* workspace_size, atb::Operation** operation, atb::Context* context) noexcept;
atb::Status second_phase(std::string_view name, void* workspace, uint64_t workspace_size,
                         atb::Operation* operation) noexcept;

}  // namespace foothill::abi
