// Saves the arguments of an ATB call, from a VariantPack or from a C function.
#pragma once

#include "abi/atb/interface.h"
#include "abi/two_phase.h"

namespace foothill::abi {

// What CreateOperation keeps of a parameter struct.
struct OperationParams {
  const ops::Operator* op;
  std::vector<RawArgument> values;        // of the head's plain parameters, in order
  std::vector<std::string_view> omitted;  // the tensors that are not in the pack in this mode
};

size_t tensors_in_pack(const OperationParams& params, ops::Parameter::Role role);

// Only a pack that is too short is refused, since a mode that is not built may have more tensors.
ops::SavedArguments save_pack(const OperationParams& params, const atb::VariantPack& pack);
void refuse_surplus(const OperationParams& params, const atb::VariantPack& pack);

ops::SavedArguments save_function_arguments(const ops::Operator& op, const RawArgument* raw);

// Whether one plan serves both calls of an operation, once their device tensors have been moved.
bool differ_only_in_addresses(const ops::SavedArguments& a, const ops::SavedArguments& b);

// The dense view that a caller describes, at `data`.
View view_of(const atb::TensorDesc& desc, void* data);

}  // namespace foothill::abi
