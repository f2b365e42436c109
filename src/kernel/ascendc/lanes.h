// Which elements a vector call touches: its mask, its repeats and its strides.
#pragma once

#include <bitset>

#include "kernel/ascendc/elements.h"

namespace foothill::ascendc {

inline constexpr int kMaxLanes = 256;

// One repeat of an operand, with each lane in its place.
struct Register {
  alignas(kCacheLine) std::array<std::byte, kRepeatBytes> bytes{};
  std::bitset<kMaxLanes> unwritten;
};

class LaneWalk {
 public:
  // Takes up the call's mask, as the core would. The widest operand sets how many lanes a repeat has.
  LaneWalk(Core& core, const Lanes& lanes, int widest_bits);

  int per_repeat() const { return per_repeat_; }
  int64_t repeats() const { return repeats_; }
  bool has(int64_t repeat, int lane) const {
    return leading_ ? lane < lanes_in(repeat) : (mask_[lane / 64] >> lane % 64 & 1) != 0;
  }
  // Up to the last one that it has.
  int lanes_in(int64_t repeat) const { return repeat == repeats_ - 1 ? last_lanes_ : lanes_; }
  // Every lane takes part, in each repeat that it has.
  void ignore_mask();

  // In bytes.
  int64_t offset(const Strided& operand, int64_t repeat, int lane = 0) const;
  void load(const Strided& operand, int64_t repeat, Register& values) const;
  void store(const Strided& operand, int64_t repeat, const Register& values) const;

  // The count of elements, if the operand is one run of them.
  std::optional<int64_t> flat_count(const Strided& operand) const;

  // It gets dense elements, and the number of the first among the call's.
  using Kernel = FunctionRef<void(std::byte* to, const std::byte* const* from, int64_t first, int64_t count)>;
  void map(const Strided& to, std::span<const Strided* const> from, Kernel kernel) const;

 private:
  bool is_dense(const Strided& operand) const { return is_counted_form_ || operand.block == 1; }
  template <class Visit>
  void for_each_run(const Strided& operand, int64_t repeat, const Visit& visit) const;
  bool try_map_run(const Strided& to, std::span<const Strided* const> from, Kernel kernel, int64_t repeat,
                   int64_t count) const;

  Core& core_;
  const int per_repeat_;
  const bool is_counted_form_;
  std::array<uint64_t, 2> mask_{};
  bool leading_ = true;
  int lanes_ = 0;
  int last_lanes_ = 0;
  int64_t repeats_ = 0;
};

}  // namespace foothill::ascendc
