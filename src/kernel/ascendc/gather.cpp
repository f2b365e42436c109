// Calls that move elements within UB.
#include "kernel/ascendc/lanes.h"

namespace foothill::ascendc::inline v1 {
namespace {

int64_t offset_at(Core& core, const Local& offsets, int64_t index, uint32_t base, int64_t width) {
  uint32_t offset = 0;
  std::memcpy(&offset, core.read(offsets, index * sizeof offset, sizeof offset), sizeof offset);
  core.has_read_unwritten();
  // The chip's addresses have 32 bits, and it ignores those below an element's width.
  return static_cast<int32_t>((offset + base) / width * width);
}

// Patterns 1 and 2 keep one lane of two, 3 to 6 one of four, and 7 all.
bool built_in_keeps(int pattern, int64_t lane) {
  return pattern == 7 || (pattern <= 2 ? lane % 2 == pattern - 1 : lane % 4 == pattern - 3);
}

}  // namespace

void gather(const Call& call, const Strided& to, const Local& from, const Local& offsets, uint32_t base,
            const Lanes& lanes) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    core.expect(from, kTwoOrFourBytes);
    const int64_t width = width_of(from);
    const LaneWalk walk(core, lanes, 8 * width);
    if (walk.repeats() == 0) return;
    for (const Local* tensor : {&to.tensor, &offsets}) core.expect_aligned(*tensor);
    for (int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
      Register values;
      for (int lane = 0; lane < walk.lanes_in(repeat); ++lane) {
        if (!walk.has(repeat, lane)) continue;
        const std::byte* const element =
            core.read(from, offset_at(core, offsets, repeat * walk.per_repeat() + lane, base, width), width);
        width == 4 ? std::memcpy(&values.bytes[lane * 4], element, 4)
                   : std::memcpy(&values.bytes[lane * 2], element, 2);
        if (core.has_read_unwritten()) values.unwritten.set(lane);
      }
      walk.store(to, repeat, values);
    }
  });
}

void scatter(const Call& call, const Local& to, const Local& from, const Local& offsets, uint32_t base,
             int64_t count) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    core.expect(from, kTwoOrFourBytes);
    for (const Local* tensor : {&from, &offsets}) core.expect_aligned(*tensor);
    const int64_t width = width_of(from);
    for (int64_t index = 0; index < count; ++index) {
      const int64_t offset = offset_at(core, offsets, index, base, width);
      const std::byte* const element = core.read(from, index * width, width);
      std::memmove(core.write(to, offset, width), element, width);
    }
  });
}

uint64_t compact(const Call& call, const Local& to, const Strided& from, const Strided* pattern, int built_in,
                 int64_t count, int repeats) {
  return Core::enter(call, Issue::library_awaited, [&](Core& core) -> uint64_t {
    core.expect(to, kTwoOrFourBytes);
    core.require(pattern != nullptr || (built_in >= 1 && built_in <= 7),
                 "Its pattern is {}, but must be from 1 to 7.", built_in);
    if (count == 0 || repeats == 0) return 0;
    for (const Local* tensor : {&to, &from.tensor, pattern != nullptr ? &pattern->tensor : &to})
      core.expect_aligned(*tensor);
    const int64_t width = width_of(to);
    Staging kept(core, kRepeatBytes);
    int64_t written = 0;
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
      const std::byte* const bits =
          pattern == nullptr
              ? nullptr
              : core.read(pattern->tensor, repeat * pattern->repeat * kBlockBytes, ceil_div(count, 8));
      core.has_read_unwritten();
      for (int64_t lane = 0, at = 0; lane < count; ++lane) {
        if (bits != nullptr ? (std::to_integer<int>(bits[lane / 8]) >> lane % 8 & 1) != 0
                            : built_in_keeps(built_in, lane))
          kept.take(from.tensor,
                    (repeat * from.repeat + at / kBlockBytes * from.block) * kBlockBytes + at % kBlockBytes,
                    width);
        at += width;
        if (at % kRepeatBytes == 0 || lane == count - 1) written += kept.put(to, written);
      }
    }
    return written / width;
  });
}

void broadcast_to_blocks(const Call& call, const Strided& to, const Local& from, int repeats) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    constexpr int kBlocks = kRepeatBytes / kBlockBytes;
    core.expect(from, kTwoOrFourBytes);
    if (repeats == 0) return;
    for (const Local* tensor : {&to.tensor, &from}) core.expect_aligned(*tensor);
    const int64_t width = width_of(from);
    Staging block(core, kBlockBytes);
    for (int64_t index = 0; index < repeats * kBlocks; ++index) {
      block.take(from, index * width, width);
      block.repeat(width, kBlockBytes / width - 1);
      block.put(to.tensor, (index / kBlocks * to.repeat + index % kBlocks * to.block) * kBlockBytes);
    }
  });
}

void rearrange(const Call& call, const Local& to, const Local& from, const int64_t (&shape)[3],
               const int64_t (&strides)[3]) {
  Core::enter(call, Issue::library, [&](Core& core) {
    const int64_t width = width_of(from);
    const int64_t bytes = checked_mul(shape[0] * shape[1], shape[2] * width);
    if (bytes == 0) return;
    for (const Local* tensor : {&to, &from}) core.expect_aligned(*tensor);
    core.address(to, 0, bytes);
    Staging all(core, bytes);
    for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
      const int64_t first = (row / shape[1] * strides[0] + row % shape[1] * strides[1]) * width;
      all.take(from, first, strides[2] == 1 ? shape[2] * width : width);
      if (strides[2] == 0) all.repeat(width, shape[2] - 1);
      for (int64_t column = 1; strides[2] > 1 && column < shape[2]; ++column)
        all.take(from, first + column * strides[2] * width, width);
    }
    all.put(to, 0);
  });
}

// The sixteen blocks are a matrix's rows. Its columns are written out, each to one block or to two.
void transpose_blocks(const Call& call, const Local (&to)[16], const Local (&from)[16], int repeats,
                      int to_stride, int from_stride) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    constexpr int kLines = 16;
    core.expect(from[0], kTwoOrFourBytes);
    const int64_t width = width_of(from[0]);
    std::deque<Staging> blocks;
    for (int line = 0; line < kLines; ++line) {
      for (const Local* tensor : {&to[line], &from[line]}) core.expect_aligned(*tensor);
      blocks.emplace_back(core, kBlockBytes);
    }
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
      // As the manual says, a single repeat is already one stride on.
      const int64_t steps = repeats == 1 ? 1 : repeat;
      for (int64_t element = 0; element < kLines * kBlockBytes / width; ++element)
        blocks[element * width / kBlockBytes].take(
            from[element % kLines], steps * from_stride * kBlockBytes + element / kLines * width, width);
      for (int line = 0; line < kLines; ++line) blocks[line].put(to[line], steps * to_stride * kBlockBytes);
    }
  });
}

}  // namespace foothill::ascendc::inline v1
