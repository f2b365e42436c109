// Looks at an operator's inputs before it runs, and at its outputs afterwards.
#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <limits>

#include "device/collective.h"
#include "device/map.h"
#include "observe/checks/checker.h"
#include "observe/checks/footprint.h"
#include "observe/findings.h"

namespace foothill::observe {
namespace {

enum class Worst : uint8_t { finite, infinite, nan };

// Without their signs, floats are ordered as their bits are, and NaNs come after infinity.
template <class Bits>
Worst worst_of(const Footprint& bytes, Bits infinity) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() >> 1;
  constexpr size_t kChunkBytes = 16384;
  std::array<Bits, kChunkBytes / sizeof(Bits)> chunk{};
  Bits largest = 0;
  bytes.for_each_run([&](ByteRange run) {
    for (; run.begin < run.end; run.begin += kChunkBytes) {
      const size_t size = std::min(run.size(), kChunkBytes);
      backend().copy(reinterpret_cast<std::byte*>(chunk.data()), reinterpret_cast<std::byte*>(run.begin),
                     size);
      for (const Bits bits : std::span(chunk).first(size / sizeof(Bits))) {
        largest = std::max<Bits>(largest, bits & kMagnitude);
      }
    }
  });
  return largest < infinity ? Worst::finite : largest == infinity ? Worst::infinite : Worst::nan;
}

Worst worst_in(const View& view) {
  switch (real_of(view.dtype)) {
    case DType::f16: return worst_of<uint16_t>(Footprint(view), 0x7C00);
    case DType::bf16: return worst_of<uint16_t>(Footprint(view), 0x7F80);
    case DType::f32: return worst_of<uint32_t>(Footprint(view), 0x7F80'0000);
    case DType::f64: return worst_of<uint64_t>(Footprint(view), 0x7FF0'0000'0000'0000);
    default: return Worst::finite;
  }
}

// As in full(nan) and masked_fill(mask, nan), or perhaps by another rank.
bool is_given_a_nan(const Compute& compute) {
  if (exchange_in(compute.launches) != nullptr) return true;
  return std::ranges::any_of(compute.launches, [](const Launch& launch) {
    return launch.primitive == Map::kName &&
           std::ranges::any_of(launch.as<Map>().program, [](const Instruction& line) {
             return line.kind == Instruction::Kind::constant && std::isnan(line.constant.real());
           });
  });
}

// Of the task that this thread is running.
thread_local Worst worst_input = Worst::nan;

class NanChecker final : public Observer {
 public:
  void started(StreamId /*stream*/, const Task& task) override {
    const auto* compute = std::get_if<Compute>(&task.work);
    worst_input = compute == nullptr || !task.call || is_given_a_nan(*compute) ? Worst::nan : Worst::finite;
    if (worst_input == Worst::nan) return;
    for (const MemoryAccess& access : task.call->accesses) {
      if (access.access != Access::write) worst_input = std::max(worst_input, worst_in(access.view));
    }
  }

  void finished(StreamId /*stream*/, const Task& task) override {
    const bool faulted = std::uncaught_exceptions() > 0;
    if (worst_input == Worst::nan || faulted) return;
    for (const MemoryAccess& access : task.call->accesses) {
      if (access.access != Access::read && worst_in(access.view) == Worst::nan) {
        return report_nan(party_of(*task.call, access.argument));
      }
    }
  }

 private:
  static void report_nan(const Party& party) {
    const bool finite = worst_input == Worst::finite;
    report({.check = Check::nan,
            .message = text("{} wrote a NaN to {}, from inputs that {}.", party.operator_name, party.argument,
                            finite ? "are all finite" : "hold an infinity but no NaN"),
            .party = party,
            .advice = finite ? "Look for 0 / 0, an overflow, or an input outside the function's domain."
                             : "Look for an earlier overflow, or a row that a mask hides altogether."});
  }
};

}  // namespace

Observer* nan_checker() {
  static auto& instance = *new NanChecker;
  return wanted(Check::nan) ? &instance : nullptr;
}

}  // namespace foothill::observe
