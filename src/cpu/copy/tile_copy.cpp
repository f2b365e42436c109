#include "cpu/copy/tile_copy.h"

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

namespace foothill::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kLine = 64;
// About as many cache misses as a core can have outstanding.
constexpr int64_t kLinesAhead = 32;

// The hardware prefetcher does not cross gaps, so this prefetches a later row.
class LaterRow {
 public:
  // Rows of `bytes` start `step` apart.
  LaterRow(int64_t step, int64_t bytes)
      : lines_(std::abs(step) <= bytes ? 0 : std::min(ceil_div(bytes, kLine), kLinesAhead)),
        ahead_(lines_ == 0 ? 0 : step * (kLinesAhead / lines_)) {}

  [[gnu::always_inline]] void fetch(const std::byte* row) const {
    for (int64_t line = 0; line < lines_; ++line) prefetch(row, ahead_ + line * kLine);
  }

 private:
  int64_t lines_;
  int64_t ahead_;
};

struct Rows {
  std::byte* to;
  int64_t to_step;  // in bytes, like the next
  const std::byte* from;
  int64_t from_step;
  int64_t count;
};

// The two sides overlap if a workspace lies on a tensor. Up to a register's width, memmove is no call.
template <int64_t kPiece>
void move_piece(std::byte* to, const std::byte* from) {
  constexpr int64_t kStep = std::min<int64_t>(kPiece, 16);
  for (int64_t at = 0; at < kPiece; at += kStep) std::memmove(to + at, from + at, kStep);
}

// A row of kPiece to 2 * kPiece bytes is two pieces that may overlap, with no call and no branch.
template <int64_t kPiece>
void move_short_rows(const Rows& rows, int64_t bytes) {
  const auto [to, to_step, from, from_step, count] = rows;
  const int64_t ahead = from_step < kLine ? kLinesAhead * kLine : kLinesAhead * from_step;
  for (int64_t row = 0; row < count; ++row) {
    prefetch(from + row * from_step, ahead);
    if constexpr (2 * kPiece >= kLine) prefetch(from + row * from_step, ahead + bytes - 1);
    move_piece<kPiece>(to + row * to_step, from + row * from_step);
    move_piece<kPiece>(to + row * to_step + bytes - kPiece, from + row * from_step + bytes - kPiece);
  }
}

void move_dense_rows(const Rows& rows, int64_t bytes) {
  if (bytes < 2) return move_short_rows<1>(rows, bytes);
  if (bytes < 4) return move_short_rows<2>(rows, bytes);
  if (bytes < 8) return move_short_rows<4>(rows, bytes);
  if (bytes < 16) return move_short_rows<8>(rows, bytes);
  if (bytes <= 32) return move_short_rows<16>(rows, bytes);
  if (bytes <= 64) return move_short_rows<32>(rows, bytes);
  if (bytes <= 128) return move_short_rows<64>(rows, bytes);
  const LaterRow later(rows.from_step, bytes);
  for (int64_t row = 0; row < rows.count; ++row) {
    later.fetch(rows.from + row * rows.from_step);
    std::memmove(rows.to + row * rows.to_step, rows.from + row * rows.from_step, bytes);
  }
}

template <class Element>
void move_elements(const Rows& rows, int64_t to_stride, int64_t from_stride, int64_t columns) {
  constexpr int64_t kWidth = sizeof(Element);
  for (int64_t row = 0; row < rows.count; ++row) {
    std::byte* to = rows.to + row * rows.to_step;
    const std::byte* from = rows.from + row * rows.from_step;
    if (to_stride == 1 && from_stride == 0) {
      Element value;
      std::memcpy(&value, from, kWidth);
      for (int64_t column = 0; column < columns; ++column) std::memcpy(to + column * kWidth, &value, kWidth);
      continue;
    }
    if (to_stride == 1 && from_stride == -1) {  // constant strides let the compiler use vectors
      for (int64_t at = 0; at < columns * kWidth; at += kWidth) std::memcpy(to + at, from - at, kWidth);
      continue;
    }
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to + column * to_stride * kWidth, from + column * from_stride * kWidth, kWidth);
    }
  }
}

// Transposes the square that one vector spans. Each round of interleaving moves one bit of the row number
// into the column number. Only whole unrolling keeps the lines in registers.
template <class Element>
HWY_INLINE void transpose_square(Element* to, int64_t to_step, const Element* from, int64_t from_step) {
  const hn::Full128<Element> tag;
  constexpr int kSide = 16 / sizeof(Element);
  std::array<hn::Vec<decltype(tag)>, kSide> lines;
#pragma GCC unroll 16
  for (int line = 0; line < kSide; ++line) lines[line] = hn::LoadU(tag, from + line * from_step);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    const auto before = lines;
#pragma GCC unroll 8
    for (int line = 0; line < kSide / 2; ++line) {
      lines[2 * line] = hn::InterleaveLower(tag, before[line], before[line + kSide / 2]);
      lines[2 * line + 1] = hn::InterleaveUpper(tag, before[line], before[line + kSide / 2]);
    }
  }
#pragma GCC unroll 16
  for (int line = 0; line < kSide; ++line) hn::StoreU(lines[line], tag, to + line * to_step);
}

// The target is dense along its rows and the source along its columns, which lie `from_stride` apart.
template <class Element>
void transpose(const Rows& rows, int64_t from_stride, int64_t columns) {
  constexpr int64_t kWidth = sizeof(Element);
  constexpr int64_t kSide = 16 / kWidth;
  const int64_t square_rows = rows.count - rows.count % kSide;
  const int64_t square_columns = columns - columns % kSide;
  const int64_t to_step = rows.to_step / kWidth;
  auto* to = reinterpret_cast<Element*>(rows.to);
  const auto* from = reinterpret_cast<const Element*>(rows.from);
  const LaterRow later(from_stride * kWidth, rows.count * kWidth);
  for (int64_t column = 0; column < square_columns; column += kSide) {
    for (int64_t line = column; line < column + kSide; ++line)
      later.fetch(rows.from + line * from_stride * kWidth);
    for (int64_t row = 0; row < square_rows; row += kSide) {
      transpose_square(to + row * to_step + column, to_step, from + column * from_stride + row, from_stride);
    }
  }
  const auto move_edge = [&](int64_t row, int64_t column, int64_t height) {
    if (height == 0 || column == columns) return;
    move_elements<Element>({rows.to + row * rows.to_step + column * kWidth, rows.to_step,
                            rows.from + (row + column * from_stride) * kWidth, kWidth, height},
                           1, from_stride, columns - column);
  };
  move_edge(0, square_columns, square_rows);
  move_edge(square_rows, 0, rows.count - square_rows);
}

}  // namespace

void move_tile(std::byte* to, TileStrides to_strides, const std::byte* from, TileStrides from_strides,
               int64_t rows, int64_t columns, int64_t width) {
  const Rows all{.to = to,
                 .to_step = to_strides.row * width,
                 .from = from,
                 .from_step = from_strides.row * width,
                 .count = rows};
  if (to_strides.column == 1 && from_strides.column == 1) return move_dense_rows(all, columns * width);
  if (to_strides.column == 1 && from_strides.row == 1 && from_strides.column != 0) {
    if (width == 1) return transpose<uint8_t>(all, from_strides.column, columns);
    if (width == 2) return transpose<uint16_t>(all, from_strides.column, columns);
    if (width == 4) return transpose<uint32_t>(all, from_strides.column, columns);
    if (width == 8) return transpose<uint64_t>(all, from_strides.column, columns);
  }
  switch (width) {
    case 1: return move_elements<uint8_t>(all, to_strides.column, from_strides.column, columns);
    case 2: return move_elements<uint16_t>(all, to_strides.column, from_strides.column, columns);
    case 4: return move_elements<uint32_t>(all, to_strides.column, from_strides.column, columns);
    case 8: return move_elements<uint64_t>(all, to_strides.column, from_strides.column, columns);
    default:
      return move_elements<std::array<uint64_t, 2>>(all, to_strides.column, from_strides.column, columns);
  }
}

}  // namespace foothill::cpu
