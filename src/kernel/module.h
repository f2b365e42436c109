// Loaded binaries of users' kernels.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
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

  // A binary from Foothill's compilers must be for this family of chips. If another version compiled it, or
  // for another processor, it is compiled again from the source that it holds. A card's binary loads, since
  // clients load theirs as they start and do not survive a failure, and only its launches fail, but for
  // lora.h's.
  explicit Module(std::span<const std::byte> binary);

  std::shared_ptr<const Function> function(std::string_view name) const;
  // In a card's binary, the name of each entry ends in its number. Empty if there is no such entry.
  std::string_view name_of_entry(uint64_t entry) const;

 private:
  std::shared_ptr<const Function> function_;  // null for a card's binary
  std::set<std::string, std::less<>> entries_;
};

}  // namespace foothill::kernel
