// A kernel that an operator's author wrote.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/view.h"

namespace foothill {

struct HostOperand {
  const View* view;
  void* data;  // its dense elements, in host memory
};

struct KernelFootprint;
struct Launch;

// An operator's kernel for the device's cores. The runtime calls it itself, with the device's addresses.
class OperatorKernel {
 public:
  virtual ~OperatorKernel() = default;

  // As DeviceFunction::run.
  virtual void run(const Launch& launch, KernelFootprint* footprint) const = 0;
};

// Operands: any number that are read, then any number that are updated.
struct HostKernel {
  static constexpr std::string_view kName = "host_call";
  void (*function)(const void* state, std::span<const HostOperand> operands);
  std::shared_ptr<const void> state;
  std::shared_ptr<const OperatorKernel> on_cores;  // in place of those two
  bool saturates = false;  // an fp16 infinity that it writes becomes the largest number
};

}  // namespace foothill
