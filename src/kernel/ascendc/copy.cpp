// DataCopy and its kin.
#include "kernel/ascendc/elements.h"

namespace foothill::ascendc::inline v1 {
namespace {

constexpr int64_t kMaxRows = 4095;

// The bytes of each row. None if there is nothing to copy.
int64_t row_bytes(Core& core, const Local& local, const Rows& rows) {
  const int64_t bytes = rows.pads ? rows.bytes : rows.bytes / kBlockBytes * kBlockBytes;
  if (bytes != rows.bytes) {
    core.note(KernelFinding::Kind::alignment,
              text("is given {} bytes, and copies only the {} that fill whole blocks.", rows.bytes, bytes),
              "Round the count up to 32 bytes, or use DataCopyPad.");
  }
  if (rows.count > kMaxRows) {
    core.note(KernelFinding::Kind::unconfirmed,
              text("is given {} blocks, where the manual allows {}.", rows.count, kMaxRows),
              "Split the copy.");
  }
  if (bytes == 0 || rows.count == 0) {
    core.note_empty_copy();
    return 0;
  }
  core.expect_aligned(local);
  return bytes;
}

// Without a value, padding is whatever the chip leaves there.
void pad(Core& core, std::byte* to, int64_t bytes, const Padding& padding, int64_t width) {
  if (padding.has_value) return fill_elements(to, &padding.value, width, bytes / width);
  std::memset(to, 0xFF, bytes);
  if (core.checker) core.checker->mark(to, bytes, true);
}

void note_unwritten(Core& core, const Global& to, int64_t offset, const std::byte* from, int64_t bytes) {
  for (int64_t begin = 0, end = 0; begin < bytes; begin = end) {
    const bool is_unwritten = core.checker->is_unwritten(from + begin, 1);
    while (end < bytes && core.checker->is_unwritten(from + end, 1) == is_unwritten) ++end;
    if (is_unwritten)
      core.grid.checker->note_unwritten(core.line(), to.pointer,
                                        ByteRange::at(to.at - to.shift + offset + begin, end - begin));
  }
}

}  // namespace

void copy(const Call& call, const Local& to, const Global& from, const Rows& rows, const Padding& padding) {
  Core::enter(call, Issue::mte2, [&](Core& core) {
    const int64_t bytes = row_bytes(core, to, rows);
    const int64_t width = width_of(to);
    const int64_t left = padding.left * width;
    const int64_t whole = round_up(left + bytes + padding.right * width, kBlockBytes);
    for (int64_t row = 0; bytes > 0 && row < rows.count; ++row) {
      const std::byte* const source = core.read(from, row * (bytes + rows.from_gap), bytes);
      std::byte* const target = core.write(to, row * (whole + rows.to_gap), whole);
      std::memcpy(target + left, source, bytes);
      if (whole == bytes) continue;
      // With no padding on either side, the last block is filled with the row's first element.
      Padding rest = padding;
      if (padding.left == 0 && padding.right == 0) {
        rest.has_value = true;
        std::memcpy(&rest.value, source, std::min(width, bytes));
      }
      pad(core, target, left, rest, width);
      pad(core, target + left + bytes, whole - left - bytes, rest, width);
    }
  });
}

void copy(const Call& call, const Global& to, const Local& from, const Rows& rows) {
  Core::enter(call, Issue::mte3, [&](Core& core) {
    const int64_t bytes = row_bytes(core, from, rows);
    if (core.checker && core.state.atomic != Atomic::none) core.state.last_atomic = &core.line();
    for (int64_t row = 0; bytes > 0 && row < rows.count; ++row) {
      const std::byte* const source =
          core.read(from, row * (round_up(bytes, kBlockBytes) + rows.from_gap), bytes);
      const int64_t offset = row * (bytes + rows.to_gap);
      store(core, to, offset, source, bytes, core.state.atomic, core.state.atomic_type);
      if (core.has_read_unwritten()) note_unwritten(core, to, offset, source, bytes);
    }
  });
}

void copy(const Call& call, const Local& to, const Local& from, const Rows& rows) {
  const bool stays_in_ub =
      to.buffer == nullptr || static_cast<const LocalBuffer*>(to.buffer)->memory == Memory::ub;
  Core::enter(call, stays_in_ub ? Issue::vector : Issue::mte3, [&](Core& core) {
    const int64_t bytes = row_bytes(core, to, rows);
    if (bytes == 0) return;
    core.expect_aligned(from);
    core.address(from, 0, bytes);
    if (static_cast<const LocalBuffer*>(from.buffer)->memory == Memory::l0c) not_built("A copy out of L0C");
    Staging row_of_bytes(core, bytes);
    for (int64_t row = 0; row < rows.count; ++row) {
      row_of_bytes.take(from, row * (bytes + rows.from_gap), bytes);
      row_of_bytes.put(to, row * (bytes + rows.to_gap));
    }
  });
}

void fill(const Call& call, const Global& to, Type type, int64_t count, uint64_t value) {
  Core::enter(call, Issue::drained, [&](Core& core) {
    constexpr int64_t kChunk = 4096;
    const int64_t width = bytes_of(static_cast<DType>(type));
    const Scratch<std::byte> values(kChunk * width);
    fill_elements(values.get(), &value, width, std::min(count, kChunk));
    for (int64_t done = 0; done < count; done += kChunk)
      store(core, to, done * width, values.get(), std::min(kChunk, count - done) * width, Atomic::none,
            DType::undefined);
  });
}

void set_atomic(Atomic operation, Type type) {
  Core& core = Core::expect_running({.name = "SetAtomicAdd or its like"});
  core.state.atomic = operation;
  core.state.atomic_type = static_cast<DType>(type);
}

void load_fractal(const Call& call, const Local& to, const Global& from, int64_t rows, int64_t columns,
                  int64_t pitch, int64_t row_stride, int64_t column_stride) {
  Core::enter(call, Issue::mte2, [&](Core& core) {
    core.expect_aligned(to);
    const int64_t bytes = columns * width_of(to);
    for (int64_t row = 0; bytes > 0 && row < rows; ++row) {
      const std::byte* const source = core.read(from, row * pitch * width_of(to), bytes);
      for (int64_t at = 0; at < bytes; at += kBlockBytes) {
        std::byte* const block =
            core.write(to, row * row_stride * kBlockBytes + at * column_stride, kBlockBytes);
        std::memset(block, 0, kBlockBytes);
        std::memcpy(block, source + at, std::min(kBlockBytes, bytes - at));
      }
    }
  });
}

}  // namespace foothill::ascendc::inline v1
