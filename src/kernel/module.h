// Loaded binaries of users' kernels.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "device/kernel_launch.h"

namespace foothill::kernel {

class Function : public DeviceFunction {
 public:
  static constexpr std::string_view kNoun = "kernel function";

  // Reads the number of blocks and the pointers' values from `launch.arguments`.
  virtual void describe(KernelLaunch& launch) const = 0;
};

class Module {
 public:
  static constexpr std::string_view kNoun = "kernel binary";

  // Fails unless it is a binary from Foothill's compilers, for this family of chips. One that was compiled by
  // another version, or for another processor, is compiled again from the source that it holds.
  explicit Module(std::span<const std::byte> binary);

  std::shared_ptr<const Function> function(std::string_view name) const;

 private:
  std::shared_ptr<const Function> function_;
};

}  // namespace foothill::kernel
