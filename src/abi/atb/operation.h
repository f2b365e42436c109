// An ATB operation. Setup is phase one and Execute is phase two, on the planner that aclnn calls use.
#pragma once

#include <functional>

#include "abi/atb/binder.h"
#include "base/function_ref.h"

namespace foothill::abi {

// What a parameter struct asks for.
struct Recipe {
  std::string_view name;  // of static lifetime
  // The tensors of the pack, in order.
  std::vector<const char*> inputs;
  std::vector<const char*> outputs;
  std::function<void(Binder&)> record;
  // A mode that Foothill lacks. Setup refuses it, since a refusal by CreateOperation could tell no reason.
  std::string unbuilt;

  void built_for(const char* member, double value, std::initializer_list<double> built);
};

// Names the mode in which a parameter has this value, or nothing if that is among those built.
std::string unbuilt_mode(const char* parameter, double value, std::initializer_list<double> built);

atb::Status create_operation(atb::Operation** operation, FunctionRef<Recipe()> recipe) noexcept;

struct NamedTensor {
  const char* name;
  const aclTensor* handle;
};

// The last arguments of a C function's first phase. `*operation` is used again unless it is null.
struct FirstPhase {
  uint64_t* workspace_size;
  atb::Operation** operation;
  atb::Context* context;
};

atb::Status first_phase(std::string_view name, std::initializer_list<NamedTensor> tensors, FirstPhase rest,
                        FunctionRef<void(Binder&)> record) noexcept;
atb::Status second_phase(std::string_view name, void* workspace, uint64_t workspace_size,
                         atb::Operation* operation) noexcept;

}  // namespace foothill::abi
