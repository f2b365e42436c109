// Compare and Select, whose masks have a bit for each lane.
#include "kernel/ascendc/lanes.h"

namespace foothill::ascendc::inline v1 {
namespace {

void load(const LaneWalk& walk, const Source& source, int64_t repeat, Register& values) {
  if (!source.is_scalar) return walk.load(source, repeat, values);
  fill_elements(values.bytes.data(), &source.scalar, width_of(source.tensor), walk.per_repeat());
}

void expect_aligned(const Core& core, std::initializer_list<const Local*> tensors) {
  for (const Local* tensor : tensors) core.expect_aligned(*tensor);
}

// Eight bytes that are each 0 or 1 become the bits of one.
std::byte packed(const uint8_t* truths) {
  constexpr uint64_t kGather = 0x0102'0408'1020'4080;
  uint64_t word = 0;
  std::memcpy(&word, truths, sizeof word);
  return static_cast<std::byte>(word * kGather >> 56);
}

template <class T>
void choose(Register& a, const Register& b, const std::byte* bits, int lanes) {
  for (int lane = 0; lane < lanes; ++lane) {
    const bool takes_a = (std::to_integer<int>(bits[lane / 8]) >> lane % 8 & 1) != 0;
    std::memmove(&a.bytes[lane * sizeof(T)], &(takes_a ? a : b).bytes[lane * sizeof(T)], sizeof(T));
  }
}

}  // namespace

void compare(const Call& call, const Local& bits, const Source& a, const Source& b, Comparison comparison,
             const Lanes& lanes) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    core.expect(a.tensor, kVectorFloats | kI32);
    const DType dtype = dtype_of(a.tensor);
    LaneWalk walk(core, lanes, bits_of(dtype));
    walk.ignore_mask();
    if (walk.repeats() == 0) return;
    expect_aligned(core, {&bits, &a.tensor, &b.tensor});
    if (walk.lanes_in(walk.repeats() - 1) != walk.per_repeat()) {
      core.note(KernelFinding::Kind::alignment,
                text("is given {} bytes, but the chip compares only whole repeats of 256.",
                     bytes_of(dtype, lanes.low)),
                "Round the count up to 256 bytes.");
    }
    using enum Comparison;
    const bool swaps = comparison == greater || comparison == greater_equal;
    const Function function = comparison == equal                           ? Function::equal
                              : comparison == not_equal                     ? Function::not_equal
                              : comparison == less || comparison == greater ? Function::less
                                                                            : Function::less_equal;
    const TileMath::BlockFunction holds = core.math.function(function, compute_type(dtype));
    for (int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
      const int count = walk.lanes_in(repeat);
      std::array<std::array<int64_t, kMaxLanes / 2>, 2> wide;
      for (const int side : {0, 1}) {
        Register values;
        load(walk, (side == 0) != swaps ? a : b, repeat, values);
        convert(wide[side].data(), compute_type(dtype), values.bytes.data(), dtype, count);
      }
      std::array<uint8_t, kMaxLanes / 2> truths{};
      const std::array<const void*, 2> operands = {wide[0].data(), wide[1].data()};
      holds(truths.data(), operands.data(), count);
      std::byte* const result = core.write(bits, repeat * walk.per_repeat() / 8, ceil_div(count, 8));
      for (int lane = 0; lane < count; lane += 8) result[lane / 8] = packed(&truths[lane]);
    }
  });
}

void select(const Call& call, const Strided& to, const Local& bits, const Source& a, const Source& b,
            bool rereads, const Lanes& lanes) {
  Core::enter(call, Issue::library, [&](Core& core) {
    core.expect(to.tensor, kVectorFloats);
    const LaneWalk walk(core, lanes, bits_of(dtype_of(to.tensor)));
    if (walk.repeats() > 0) expect_aligned(core, {&to.tensor, &bits, &a.tensor, &b.tensor});
    for (int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
      const int count = walk.lanes_in(repeat);
      Register result;
      Register other;
      load(walk, a, repeat, result);
      load(walk, b, repeat, other);
      const std::byte* const chosen =
          core.read(bits, rereads ? 0 : repeat * walk.per_repeat() / 8, ceil_div(count, 8));
      core.has_read_unwritten();
      width_of(to.tensor) == 2 ? choose<uint16_t>(result, other, chosen, count)
                               : choose<uint32_t>(result, other, chosen, count);
      for (int lane = 0; core.checker && lane < count; ++lane) {
        if ((std::to_integer<int>(chosen[lane / 8]) >> lane % 8 & 1) == 0)
          result.unwritten[lane] = other.unwritten[lane];
      }
      walk.store(to, repeat, result);
    }
  });
}

}  // namespace foothill::ascendc::inline v1
