// A kernel's only way to device memory. Every access must stay in the allocation of the pointer that it goes
// through.
#pragma once

#include <array>

#include "device/kernel_launch.h"

namespace foothill::kernel {

// A line of a kernel that loads or stores.
struct AccessSite {
  Origin origin = nullptr;
  bool writes = false;
  bool is_atomic = false;
  bool is_speculative = false;  // a load of lanes that may be masked off, which then may lie anywhere
};

// For one thread.
class GlobalMemory {
 public:
  explicit GlobalMemory(const KernelLaunch& launch) : launch_(launch) {}

  // What to add to the addresses of `range` for the host to reach them. Faults if they are out of bounds.
  intptr_t shift(const AccessSite& site, uintptr_t pointer, ByteRange range) {
    if (!reaches(pointer, range)) fault(site, pointer, range);
    return window_of(pointer).shift;
  }

  bool reaches(uintptr_t pointer, ByteRange range) {
    Window& window = window_of(pointer);
    if (window.pointer != pointer || !window.range.contains(range)) window = find(pointer, range);
    return range.begin < range.end && window.range.contains(range);
  }

  // The allocation that `reaches` last found for a pointer.
  struct Window {
    uintptr_t pointer = 0;
    ByteRange range;
    intptr_t shift = 0;
  };
  Window& window_of(uintptr_t pointer) { return windows_[(pointer * kGoldenRatio) >> kSlotShift]; }
  // For a range that it has just failed to reach.
  [[noreturn]] void fault(const AccessSite& site, uintptr_t pointer, ByteRange range);

 private:
  static constexpr uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
  static constexpr int kSlotShift = 59;

  Window find(uintptr_t pointer, ByteRange range);
  ByteRange allocation_at(uintptr_t address, ByteRange wanted);

  const KernelLaunch& launch_;
  std::array<Window, size_t{1} << (64 - kSlotShift)> windows_;
  std::vector<std::shared_ptr<const void>> held_;  // the allocations that no parameter points into
};

}  // namespace foothill::kernel
