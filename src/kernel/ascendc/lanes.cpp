#include "kernel/ascendc/lanes.h"

#include <bit>

namespace foothill::ascendc {
namespace {

constexpr size_t kMaxSources = 3;

uint64_t low_bits(int64_t count) {
  return count >= 64 ? UINT64_MAX : count <= 0 ? 0 : (uint64_t{1} << count) - 1;
}

int64_t bytes_in(const Strided& operand, int64_t lanes) { return bytes_of(dtype_of(operand.tensor), lanes); }

void take_up(Core& core, const Lanes& lanes) {
  auto& mask = core.state.mask;
  if (lanes.kind == Lanes::Kind::dense) {
    // The counted forms use the counter, and then restore the usual mask.
    core.state.mask_counts = false;
    mask = {UINT64_MAX, UINT64_MAX};
  } else if (lanes.kind == Lanes::Kind::bits ||
             (lanes.kind == Lanes::Kind::leading && core.state.mask_counts)) {
    mask = {lanes.low, lanes.high};
  } else if (lanes.kind == Lanes::Kind::leading) {
    const auto count = static_cast<int64_t>(std::min<uint64_t>(lanes.low, kMaxLanes));
    mask = {low_bits(count), low_bits(count - 64)};
  }
}

}  // namespace

LaneWalk::LaneWalk(Core& core, const Lanes& lanes, int widest_bits)
    : core_(core),
      per_repeat_(8 * kRepeatBytes / widest_bits),
      is_counted_form_(lanes.kind == Lanes::Kind::dense) {
  take_up(core, lanes);
  if (is_counted_form_ || core.state.mask_counts) {
    const auto count =
        static_cast<int64_t>(static_cast<uint32_t>(is_counted_form_ ? lanes.low : core.state.mask[0]));
    core.require(count <= INT32_MAX, "Its count is {}.", static_cast<int32_t>(count));
    repeats_ = ceil_div(count, per_repeat_);
    lanes_ = per_repeat_;
    last_lanes_ = count - (repeats_ - 1) * per_repeat_;
    return;
  }
  if (lanes.repeats < 0 || lanes.repeats > UINT8_MAX) {
    core.note(KernelFinding::Kind::fault,
              text("is given {} repeats, of which the chip keeps the low 8 bits.", lanes.repeats),
              "Make at most 255 in one call.");
  }
  mask_ = {core.state.mask[0] & low_bits(per_repeat_), core.state.mask[1] & low_bits(per_repeat_ - 64)};
  lanes_ = last_lanes_ = mask_[1] != 0 ? 64 + std::bit_width(mask_[1]) : std::bit_width(mask_[0]);
  leading_ = lanes_ == std::popcount(mask_[0]) + std::popcount(mask_[1]);
  repeats_ = lanes_ == 0 ? 0 : lanes.repeats & UINT8_MAX;
}

void LaneWalk::ignore_mask() {
  leading_ = true;
  lanes_ = per_repeat_;
  if (!is_counted_form_) last_lanes_ = per_repeat_;
}

int64_t LaneWalk::offset(const Strided& operand, int64_t repeat, int lane) const {
  const int64_t within = lane * bits_of(dtype_of(operand.tensor)) / 8;
  if (is_counted_form_) return repeat * bytes_in(operand, per_repeat_) + within;
  return (repeat * operand.repeat + within / kBlockBytes * operand.block) * kBlockBytes +
         within % kBlockBytes;
}

std::optional<int64_t> LaneWalk::flat_count(const Strided& operand) const {
  const bool has_no_gap =
      repeats_ == 1 || (lanes_ == per_repeat_ && offset(operand, 1) == bytes_in(operand, per_repeat_));
  if (!leading_ || !is_dense(operand) || !has_no_gap) return std::nullopt;
  return (repeats_ - 1) * per_repeat_ + last_lanes_;
}

template <class Visit>
void LaneWalk::for_each_run(const Strided& operand, int64_t repeat, const Visit& visit) const {
  const int longest = is_dense(operand) ? kMaxLanes : 8 * kBlockBytes / bits_of(dtype_of(operand.tensor));
  for (int lane = 0, lanes = lanes_in(repeat); lane < lanes;) {
    const int limit = std::min(lanes, (lane / longest + 1) * longest);
    int end = leading_ ? limit : lane;
    while (end < limit && has(repeat, end)) ++end;
    if (end > lane) visit(lane, end - lane);
    lane = std::max(end, lane + 1);
  }
}

void LaneWalk::load(const Strided& operand, int64_t repeat, Register& values) const {
  for_each_run(operand, repeat, [&](int lane, int count) {
    const std::byte* const from =
        core_.read(operand.tensor, offset(operand, repeat, lane), bytes_in(operand, count));
    std::memcpy(&values.bytes[bytes_in(operand, lane)], from, bytes_in(operand, count));
    if (!core_.has_read_unwritten()) return;
    for (int each = 0; each < count; ++each)
      values.unwritten[lane + each] = core_.checker->is_unwritten(
          from + each * bits_of(dtype_of(operand.tensor)) / 8, width_of(operand.tensor));
  });
}

void LaneWalk::store(const Strided& operand, int64_t repeat, const Register& values) const {
  for_each_run(operand, repeat, [&](int lane, int count) {
    std::byte* const to =
        core_.write(operand.tensor, offset(operand, repeat, lane), bytes_in(operand, count));
    std::memcpy(to, &values.bytes[bytes_in(operand, lane)], bytes_in(operand, count));
    if (!core_.checker || values.unwritten.none()) return;
    for (int each = 0; each < count; ++each) {
      if (values.unwritten[lane + each])
        core_.checker->mark(to + each * bits_of(dtype_of(operand.tensor)) / 8, width_of(operand.tensor),
                            true);
    }
  });
}

// False, having written nothing, if the run must go through registers.
bool LaneWalk::try_map_run(const Strided& to, std::span<const Strided* const> from, Kernel kernel,
                           int64_t repeat, int64_t count) const {
  const ByteRange target = ByteRange::at(to.tensor.at + offset(to, repeat), bytes_in(to, count));
  std::array<const std::byte*, kMaxSources> sources{};
  bool overlaps = false;
  for (size_t each = 0; each < from.size(); ++each) {
    sources[each] = core_.read(from[each]->tensor, offset(*from[each], repeat), bytes_in(*from[each], count));
    const ByteRange source = ByteRange::at(sources[each], bytes_in(*from[each], count));
    overlaps |= source.intersects(target) && (source.begin != target.begin || source.end != target.end);
  }
  if (core_.has_read_unwritten() || overlaps) return false;
  kernel(core_.write(to.tensor, offset(to, repeat), target.size()), sources.data(), repeat * per_repeat_,
         count);
  return true;
}

void LaneWalk::map(const Strided& to, std::span<const Strided* const> from, Kernel kernel) const {
  if (repeats_ == 0) return;
  core_.expect_aligned(to.tensor);
  std::optional<int64_t> count = flat_count(to);
  bool has_dense_repeats = leading_ && is_dense(to);
  for (const Strided* source : from) {
    core_.expect_aligned(source->tensor);
    if (!flat_count(*source)) count.reset();
    has_dense_repeats &= is_dense(*source);
  }
  if (count && try_map_run(to, from, kernel, 0, *count)) return;
  for (int64_t repeat = 0; repeat < repeats_; ++repeat) {
    if (has_dense_repeats && try_map_run(to, from, kernel, repeat, lanes_in(repeat))) continue;
    Register result;
    std::array<Register, kMaxSources> registers;
    std::array<const std::byte*, kMaxSources> sources{};
    for (size_t each = 0; each < from.size(); ++each) {
      load(*from[each], repeat, registers[each]);
      sources[each] = registers[each].bytes.data();
      result.unwritten |= registers[each].unwritten;
    }
    kernel(result.bytes.data(), sources.data(), repeat * per_repeat_, lanes_in(repeat));
    store(to, repeat, result);
  }
}

inline namespace v1 {

void set_mask(const Call& call, const Lanes& mask) { take_up(Core::expect_running(call), mask); }
void set_mask_counts(bool counts) {
  Core::expect_running({.name = "SetMaskCount or SetMaskNorm"}).state.mask_counts = counts;
}

}  // namespace v1
}  // namespace foothill::ascendc
