// An Ascend C kernel, as a stream runs it.
#pragma once

#include "device/host_kernel.h"
#include "foothill/device/runtime.h"
#include "kernel/module.h"

namespace foothill::ascendc {

// For <<<>>>.
std::shared_ptr<const kernel::Function> direct_function(const Kernel& kernel);

// What phase one of an operator has settled.
struct TiledCall {
  struct Parameter {
    std::string_view name;  // of static lifetime
    size_t operand;         // of the launch
  };

  Kernel kernel;
  std::vector<Parameter> parameters;  // the inputs, the outputs and the workspace
  int64_t blocks;
  uint64_t tiling_key;
  std::vector<std::byte> tiling;
};

// Refuses a kernel that does not suit the call.
std::shared_ptr<const OperatorKernel> operator_kernel(TiledCall call);

}  // namespace foothill::ascendc
