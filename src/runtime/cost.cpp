#include "runtime/cost.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "runtime/execute.h"

namespace foothill::runtime {
namespace {

// A large product on one slow core.
constexpr double kNanosecondsPerNewElement = 100;

// Each slot holds the upper half of a key, and then a time in nanoseconds. A newer kind takes the slot over.
std::array<std::atomic<uint64_t>, 8192> last_times;
constexpr uint64_t kTimeBits = UINT32_MAX;
static_assert(kMaxBacklog.count() <= kTimeBits);

// The finalizer of SplitMix64.
uint64_t mixed(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58'476D'1CE4'E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D0'49BB'1331'11EB;
  return bits ^ (bits >> 31);
}

double elements_of(const Compute& compute) {
  double elements = 0;
  for (const Launch& launch : compute.launches) {
    for (const Operand& operand : launch.operands) elements += static_cast<double>(operand.view.numel());
  }
  return elements;
}

// Moving this many bytes is far quicker than computing one element slowly.
constexpr double kBytesPerElement = 64;

double elements_of(const Transfer& copy) {
  return static_cast<double>(copy.bytes * copy.rows) / kBytesPerElement;
}
double elements_of(const Memset& memset) { return static_cast<double>(memset.bytes) / kBytesPerElement; }

// Nothing tells how much a block does, so one is taken to fill a core's buffer.
double elements_of(const KernelLaunch& launch) {
  constexpr double kElementsPerBlock = 16384;
  return static_cast<double>(launch.blocks) * kElementsPerBlock;
}

Duration within_backlog(double nanoseconds) {
  return Duration(static_cast<int64_t>(std::min<double>(nanoseconds, kMaxBacklog.count())));
}

}  // namespace

Cost::Cost(std::string_view name, double elements)
    : key_(mixed(mixed(reinterpret_cast<uintptr_t>(name.data())) ^ std::bit_cast<uint64_t>(elements))),
      elements_(elements) {
  const uint64_t slot = last_times[key_ % last_times.size()].load(std::memory_order_relaxed);
  const bool is_known = (slot ^ key_) <= kTimeBits;
  weight_ = std::max(
      weight_, is_known ? Duration(slot & kTimeBits) : within_backlog(elements * kNanosecondsPerNewElement));
}

Cost::Cost(const Compute& compute) : Cost(compute.operator_name, elements_of(compute)) {}

Cost::Cost(const Task& task)
    : Cost(name_of(task), std::visit([](const auto& work) { return elements_of(work); }, task.work)) {
  const double share = static_cast<double>(task.held_host_bytes) / kMaxQueuedHostBytes;
  weight_ = std::max(weight_, within_backlog(share * kMaxBacklog.count()));
}

void Cost::learn(Duration taken) const {
  const uint64_t slot = (key_ & ~kTimeBits) | std::min(taken, kMaxBacklog).count();
  last_times[key_ % last_times.size()].store(slot, std::memory_order_relaxed);
}

}  // namespace foothill::runtime
