// A kernel that an operator's author wrote for the host.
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

// Operands: any number that are read, then any number that are updated.
struct HostKernel {
  static constexpr std::string_view kName = "host_call";
  void (*function)(const void* state, std::span<const HostOperand> operands);
  std::shared_ptr<const void> state;
  bool saturates = false;  // an fp16 infinity that it writes becomes the largest number
};

}  // namespace foothill
