// A launch of a user's own kernel, and what observers learn of it.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "device/call.h"

namespace foothill {

// A parameter that points into global memory.
struct KernelPointer {
  std::string_view name;
  uintptr_t address = 0;
  bool may_write = false;
  ByteRange allocation;  // which the task keeps alive; empty if the address is in none
};

// The parameter with this value, or null.
inline const KernelPointer* parameter_at(std::span<const KernelPointer> parameters, uintptr_t pointer) {
  const auto found = std::ranges::find(parameters, pointer, &KernelPointer::address);
  return found == parameters.end() ? nullptr : &*found;
}

inline std::string_view name_of(std::span<const KernelPointer> parameters, uintptr_t pointer) {
  const KernelPointer* parameter = parameter_at(parameters, pointer);
  return parameter != nullptr ? parameter->name : "a computed pointer";
}

// What a front end's own checks have found at a line of a kernel.
struct KernelFinding {
  enum class Kind : uint8_t { bounds, freed, uninitialized, race, fault, deadlock, alignment, unconfirmed };

  Kind kind;
  Origin origin;
  Origin earlier_origin;  // of the other side of a race
  std::string message;
  std::string advice;
};

// As in "up to 8 bytes past the end of its tensor of 24 bytes."
inline std::string describe_overrun(ByteRange touched, ByteRange bounds, std::string_view noun) {
  const bool before = touched.begin < bounds.begin;
  return text("up to {} bytes {} its {} of {} bytes.",
              before ? bounds.begin - touched.begin : touched.end - bounds.end,
              before ? "before the start of" : "past the end of", noun, bounds.size());
}

// A copy of whole blocks of 32 bytes may overrun by so much. Clients' allocators leave room for that.
inline bool stays_in_last_block(ByteRange touched, ByteRange bounds) {
  return touched.begin >= bounds.begin && touched.end < bounds.end + 32;
}

inline constexpr std::string_view kCopyBoundsAdvice =
    "Copy only what the tensor holds, as with DataCopyPad, and check the offsets and the tiling.";

inline constexpr int kNoCore = -1;

// A call of the core that the trace shows.
struct PipeCall {
  std::string_view name;
  Origin origin;
  std::string pipe;
  int step = 0;  // calls of one step may overlap on the chip
};

// What one launch did to global memory. It is known only once the kernel has run.
struct KernelFootprint {
  // The accesses of one line through one pointer. Reads of what the launch itself wrote first are left out.
  struct Line {
    Origin origin;
    uintptr_t pointer;
    bool writes;
    std::vector<ByteRange> runs;  // ascending, with gaps between them
  };
  // Two blocks wrote different values to one place.
  struct Collision {
    Origin origin;
    Origin earlier_origin;
    uintptr_t pointer;
    uintptr_t address;
    std::string blocks;  // as in "Programs 0 and 3"
  };

  std::vector<Line> lines;
  std::vector<Collision> collisions;
  std::vector<KernelFinding> findings;
  int traced_core = kNoCore;  // set before the run
  std::vector<PipeCall> pipe_calls;
  bool copies_blocks = false;  // as Ascend C does, which may also go through a plain pointer unseen
};

// A fault at a line of a kernel's source.
class KernelFault : public Error {
 public:
  enum class Kind : uint8_t { bounds, alignment, deadlock, other };

  KernelFault(Kind fault_kind, Origin line, const std::string& message)
      : Error(Status::vector_core_fault,
              text("{} (at {})", message, line == nullptr ? "an unknown line" : describe(line))),
        kind(fault_kind),
        origin(line) {}

  Kind kind;
  Origin origin;
};

struct KernelLaunch;

// A kernel, as a front end has loaded it.
class DeviceFunction {
 public:
  virtual ~DeviceFunction() = default;

  // Of static lifetime.
  virtual std::string_view name() const = 0;
  // Runs every block. Unless it is null, `footprint` is filled in, even if a block faults.
  virtual void run(const KernelLaunch& launch, KernelFootprint* footprint) const = 0;
};

struct KernelLaunch {
  std::shared_ptr<const DeviceFunction> function;
  int64_t blocks = 0;
  std::vector<std::byte> arguments;
  std::vector<KernelPointer> pointers;
};

}  // namespace foothill
