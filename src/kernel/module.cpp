#include "kernel/module.h"

#include "kernel/binary.h"
#include "kernel/triton/function.h"

namespace foothill::kernel {

Module::Module(std::span<const std::byte> binary) {
  try {
    function_ = triton::load(Binary(binary));
  } catch (const nlohmann::json::exception& error) {
    refuse_runtime_call("The kernel's binary is damaged: {}", error.what());
  }
}

std::shared_ptr<const Function> Module::function(std::string_view name) const {
  if (name != function_->name())
    refuse_runtime_call("The binary has no kernel named '{}', but only '{}'.", name, function_->name());
  return function_;
}

}  // namespace foothill::kernel
