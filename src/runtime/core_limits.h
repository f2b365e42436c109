// How many cores a client has allowed a device or a stream. Only authors' tiling functions follow them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace foothill::runtime {

class Device;
class Stream;

// Numbered as aclrtDevResLimitType.
enum class CoreKind : uint8_t { cube, vector };

class CoreLimits {
 public:
  // 0 means no limit.
  uint32_t of(CoreKind kind) const { return limits_[static_cast<size_t>(kind)]; }
  // Fails unless the chip has that many.
  void set(CoreKind kind, uint32_t cores);
  void reset();

 private:
  std::array<std::atomic<uint32_t>, 2> limits_{};
};

uint32_t cores_of(const Device& device, CoreKind kind);
// A stream without a limit of its own has its device's.
uint32_t cores_of(const Stream& stream, CoreKind kind);

// A thread has the limits of the stream that it has chosen, or else of its device, or else the whole chip.
uint32_t cores_of_this_thread(CoreKind kind);
void use_limits_of(Stream& stream);
void stop_using_limits_of(const Stream& stream);

}  // namespace foothill::runtime
