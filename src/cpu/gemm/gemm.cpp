// The f32 product, after Goto and van de Geijn (ACM TOMS 34(3), 2008). A block of b is packed into panels
// that stay in the second-level cache, and strips of a pass over them. Conversion and rounding happen in the
// packing.
#include "cpu/gemm/gemm.h"

#include "base/chip.h"

#include <algorithm>

#include "base/dims.h"
#include "cpu/scratch.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/targets.h"
#include "cpu/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/gemm.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/gemm/gemv-inl.h"
#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

// The micro-kernel's accumulators take three quarters of the vector registers.
constexpr int kStripRows = 6;
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kRun = 16;                      // a cache line of a row
constexpr int64_t kLinePitch = kBlockDepth + 16;  // with room for an overrun
constexpr int64_t kStripSize = kStripRows * kLinePitch;
constexpr int64_t kBlockRows = 16 * kStripRows;
static_assert(kGemmColumns <= kBlockDepth && kBlockRows <= kBlockDepth, "Any piece of a line fits a buffer.");

struct Span {
  int64_t first;
  int64_t count;
};

struct Strip {
  const float* data;
  int64_t row_step;
  int64_t depth_step;
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_strip(Strip a, const float* panel, int64_t depth, int64_t columns,
                                 Accumulator<float> c) {
  Floats sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(kTag);
  // Between short runs of terms, it fetches a row of c, and a line of each row of a's next strip.
  for (int64_t run = 0; depth > 0; depth -= kRun, ++run) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) __builtin_prefetch(c.data + run % kRows * c.stride + v * kLanes, 1);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) __builtin_prefetch(a.data + (kRows + row) * a.row_step, 0, 2);
#pragma GCC unroll 2
    for (const float* end = panel + std::min(depth, kRun) * kPanelWidth; panel != end; panel += kPanelWidth) {
      Floats b[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) b[v] = load(panel + v * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const Floats factor = splat(a.data[row * a.row_step]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[row][v] = hn::MulAdd(factor, b[v], sums[row][v]);
      }
      a.data += a.depth_step;
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* to = c.data + row * c.stride + v * kLanes;
      const int64_t count = columns - v * kLanes;
      if (HWY_LIKELY(count >= kLanes)) {
        store(c.accumulate ? hn::Add(sums[row][v], load(to)) : sums[row][v], to);
      } else if (count > 0) {
        hn::StoreN(c.accumulate ? hn::Add(sums[row][v], hn::LoadN(kTag, to, count)) : sums[row][v], kTag, to,
                   count);
      }
    }
  }
}

template <int kRows>
void multiply_panels(Strip a, const float* panels, int64_t depth, int64_t columns, Accumulator<float> c) {
  for (; columns > 0; columns -= kPanelWidth, panels += depth * kPanelWidth, c.data += kPanelWidth) {
    if (columns > kPanelWidth / 2) {
      multiply_strip<kRows, kPanelVectors>(a, panels, depth, columns, c);
    } else {
      multiply_strip<kRows, kPanelVectors / 2>(a, panels, depth, columns, c);
    }
  }
}

void multiply_rows(int64_t rows, Strip a, const float* panels, int64_t depth, int64_t columns,
                   Accumulator<float> c) {
  if (rows == kStripRows) return multiply_panels<kStripRows>(a, panels, depth, columns, c);
  while (rows > 0) {
    const int64_t done = rows >= 4 ? 4 : std::min<int64_t>(rows, 2);
    if (done == 4) multiply_panels<4>(a, panels, depth, columns, c);
    if (done == 2) multiply_panels<2>(a, panels, depth, columns, c);
    if (done == 1) multiply_panels<1>(a, panels, depth, columns, c);
    rows -= done;
    a.data += done * a.row_step;
    c.data += done * c.stride;
  }
}

// Four values of every fourth line, side by side. Loading into a vector's blocks does half of a
// transposition.
template <int kBlock = kLanes / 4 - 1>
HWY_INLINE Floats blocks_of(const float* const* lines, int64_t k) {
  const auto block = hn::LoadU(hn::FixedTag<float, 4>(), lines[4 * kBlock] + k);
  if constexpr (kBlock == 0) {
    return hn::ResizeBitCast(kTag, block);
  } else {
    return hn::InsertBlock<kBlock>(blocks_of<kBlock - 1>(lines, k), block);
  }
}

// Columns of a panel from a vector's worth of lines.
void transpose_lines(const float* const (&lines)[kLanes], int64_t depth, float* HWY_RESTRICT to) {
  int64_t k = 0;
  for (; k + 4 <= depth; k += 4, to += 4 * kPanelWidth) {
    const Floats a = blocks_of(lines, k);
    const Floats b = blocks_of(lines + 1, k);
    const Floats c = blocks_of(lines + 2, k);
    const Floats d = blocks_of(lines + 3, k);
    const Floats ac_low = hn::InterleaveLower(kTag, a, c);
    const Floats ac_high = hn::InterleaveUpper(kTag, a, c);
    const Floats bd_low = hn::InterleaveLower(kTag, b, d);
    const Floats bd_high = hn::InterleaveUpper(kTag, b, d);
    store(hn::InterleaveLower(kTag, ac_low, bd_low), to);
    store(hn::InterleaveUpper(kTag, ac_low, bd_low), to + kPanelWidth);
    store(hn::InterleaveLower(kTag, ac_high, bd_high), to + 2 * kPanelWidth);
    store(hn::InterleaveUpper(kTag, ac_high, bd_high), to + 3 * kPanelWidth);
  }
  for (; k < depth; ++k, to += kPanelWidth) {
    for (int i = 0; i < kLanes; ++i) to[i] = lines[i][k];
  }
}

void pack_panels_from_columns(const Lines<float>& b, Span depth, Span columns, float* panels) {
  static constexpr float kZeros[kBlockDepth] = {};
  HWY_ALIGN float buffers[kLanes][kLinePitch];
  for (int64_t column = 0; column < round_up(columns.count, kPanelWidth / 2); column += kLanes) {
    const float* lines[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      const bool inside = column + i < columns.count;
      lines[i] = inside ? b.read(columns.first + column + i, depth.first, depth.count, buffers[i]) : kZeros;
    }
    const int64_t within = column % kPanelWidth;
    transpose_lines(lines, depth.count, panels + (column - within) * depth.count + within);
  }
}

void pack_panels_from_rows(const Lines<float>& b, Span depth, Span columns, float* panels) {
  HWY_ALIGN float buffer[kLinePitch];
  for (int64_t k = 0; k < depth.count; ++k) {
    const float* line = b.read(depth.first + k, columns.first, columns.count, buffer);
    float* to = panels + k * kPanelWidth;
    for (int64_t left = columns.count; left > 0; left -= kPanelWidth) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kPanelWidth; i += kLanes) {
        const int64_t count = std::max<int64_t>(left - i, 0);
        store(HWY_LIKELY(count >= kLanes) ? load(line + i) : hn::LoadN(kTag, line + i, count), to + i);
      }
      line += kPanelWidth;
      to += depth.count * kPanelWidth;
    }
  }
}

// Packs a, with the rows of a strip interleaved. A vector may store past its step, which the next step
// overwrites.
void pack_strips_from_columns(const Lines<float>& a, Span rows, Span depth, float* strips) {
  HWY_ALIGN float buffer[kLinePitch];
  for (int64_t k = 0; k < depth.count; ++k) {
    const float* line = a.read(depth.first + k, rows.first, rows.count, buffer);
    float* to = strips + k * kStripRows;
    for (int64_t row = 0; row < rows.count; row += kStripRows, to += kStripSize) {
      for (int64_t i = 0; i < kStripRows; i += kLanes) {
        const int64_t count = std::max<int64_t>(rows.count - row - i, 0);
        store(count >= kLanes ? load(line + row + i) : hn::LoadN(kTag, line + row + i, count), to + i);
      }
    }
  }
}

void pack_strip_from_rows(const Lines<float>& a, Span rows, Span depth, float* strip) {
  for (int64_t row = 0; row < rows.count; ++row, strip += kLinePitch) {
    const float* line = a.read(rows.first + row, depth.first, depth.count, strip);
    if (line != strip) std::copy_n(line, depth.count, strip);
  }
}

void multiply_block(const Lines<float>& a, int64_t rows, Span depth, const float* panels, int64_t columns,
                    float* strips, Accumulator<float> c) {
  for (int64_t row = 0; row < rows; row += kStripRows, c.data += kStripRows * c.stride) {
    const int64_t count = std::min<int64_t>(kStripRows, rows - row);
    Strip strip{strips, kLinePitch, 1};
    if (a.rows != nullptr) {
      strip = {a.rows + row * a.stride + depth.first, a.stride, 1};
    } else if (a.transposed) {
      const int64_t within = row % kBlockRows;
      if (within == 0) pack_strips_from_columns(a, {row, std::min(kBlockRows, rows - row)}, depth, strips);
      strip = {strips + within * kLinePitch, 1, kStripRows};
    } else {
      pack_strip_from_rows(a, {row, count}, depth, strips);
    }
    multiply_rows(count, strip, panels, depth.count, columns, c);
  }
}

int64_t block_depth(int64_t depth) { return round_up(ceil_div(depth, ceil_div(depth, kBlockDepth)), 16); }

template <int kFractionBits, bool kTiesToEven>
HWY_INLINE Floats rounded_to_hf32(Floats x) {
  constexpr int kDropped = 23 - kFractionBits;
  const hn::RebindToUnsigned<FloatTag> tag;
  const auto bits = hn::BitCast(tag, x);
  const auto one = hn::Set(tag, 1);
  const auto tie_goes_up = kTiesToEven ? hn::And(hn::ShiftRight<kDropped>(bits), one) : one;
  const auto raised = hn::Add(hn::Add(bits, tie_goes_up), hn::Set(tag, (1U << (kDropped - 1)) - 1));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::BitCast(kTag, hn::And(raised, hn::Set(tag, ~0U << kDropped))));
}

HWY_INLINE Floats rounded_to_f16(Floats x) {
  return widened(hn::DemoteTo(hn::Rebind<hwy::float16_t, FloatTag>(), x));
}

template <Floats (*kRounded)(Floats)>
void round_floats(void* to, const void* from, int64_t length) {
  const auto* x = static_cast<const float*>(from);
  auto* y = static_cast<float*>(to);
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) store(kRounded(load(x + i)), y + i);
  if (i < length) hn::StoreN(kRounded(hn::LoadN(kTag, x + i, length - i)), kTag, y + i, length - i);
}

}  // namespace

void multiply_packed(ProductShape shape, int64_t first, const Lines<float>& a, const Lines<float>& b,
                     Accumulator<float> c) {
  for (int64_t row = 0; shape.depth == 0 && !c.accumulate && row < shape.rows; ++row) {
    std::fill_n(c.data + row * c.stride, shape.columns, 0.0F);
  }
  if (shape.depth == 0) return;
  const Scratch<float> panels(kBlockDepth * kGemmColumns + kBlockRows * kLinePitch);
  float* strips = panels.get() + kBlockDepth * kGemmColumns;
  const int64_t step = block_depth(shape.depth);
  for (int64_t column = 0; column < shape.columns; column += kGemmColumns) {
    const Span columns{column, std::min(kGemmColumns, shape.columns - column)};
    for (int64_t k = 0; k < shape.depth; k += step) {
      const Span depth{first + k, std::min(step, shape.depth - k)};
      (b.transposed ? pack_panels_from_columns : pack_panels_from_rows)(b, depth, columns, panels.get());
      multiply_block(a, shape.rows, depth, panels.get(), columns.count, strips,
                     {c.data + column, c.stride, c.accumulate || k > 0});
    }
  }
}

// Up to kGemmColumns columns of b, with all its blocks one after another.
void pack_columns(const Lines<float>& b, int64_t depth, int64_t first, int64_t columns, float* panels) {
  for (int64_t k = 0, step = block_depth(depth); k < depth; k += step) {
    (b.transposed ? pack_panels_from_columns : pack_panels_from_rows)(
        b, {k, std::min(step, depth - k)}, {first, columns}, panels + k * round_up(columns, kPanelWidth));
  }
}

void multiply_columns(ProductShape shape, const Lines<float>& a, const float* panels, Accumulator<float> c) {
  const Scratch<float> strips(kBlockRows * kLinePitch);
  for (int64_t k = 0, step = block_depth(shape.depth); k < shape.depth; k += step, c.accumulate = true) {
    multiply_block(a, shape.rows, {k, std::min(step, shape.depth - k)},
                   panels + k * round_up(shape.columns, kPanelWidth), shape.columns, strips.get(), c);
  }
}

int64_t panel_width() { return kPanelWidth; }

Upcast rounder(prim::Precision precision) {
  if (precision != prim::Precision::hf32) return round_floats<rounded_to_f16>;
  return chip().hf32 == Hf32::bits_11_ties_to_even ? round_floats<rounded_to_hf32<11, true>>
                                                   : round_floats<rounded_to_hf32<10, false>>;
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {

HWY_EXPORT(multiply_packed);
HWY_EXPORT(pack_columns);
HWY_EXPORT(multiply_columns);
HWY_EXPORT(multiply_gemv);
HWY_EXPORT(panel_width);
HWY_EXPORT(rounder);

Upcast upcast_for(DType dtype, prim::Precision precision) {
  if (dtype != compute_type(dtype)) return converter(dtype, compute_type(dtype));
  if (dtype != DType::f32 || precision == prim::Precision::full) return nullptr;
  return HWY_DYNAMIC_DISPATCH(rounder)(precision);
}

int64_t gemm_panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

void sum_in_parts(ProductShape shape, int64_t longest, Accumulator<float> c,
                  FunctionRef<void(ProductShape, int64_t, Accumulator<float>)> multiply) {
  if (shape.depth <= longest) return multiply(shape, 0, c);
  const auto [rows, columns, depth] = shape;
  const Scratch<double> totals(rows * columns);
  std::fill_n(totals.get(), rows * columns, 0.0);
  for (int64_t first = 0; first < depth; first += longest) {
    multiply({rows, columns, std::min(longest, depth - first)}, first,
             {c.data, c.stride, c.accumulate && first == 0});
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) totals[row * columns + i] += c.data[row * c.stride + i];
    }
  }
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(&totals[row * columns], columns, c.data + row * c.stride);
}

template <>
void gemm(ProductShape shape, const Lines<float>& a, const Lines<float>& b, Accumulator<float> c) {
  constexpr int64_t kLongest = int64_t{32} << 10;  // each block of it is summed by itself first
  sum_in_parts(shape, kLongest, c, [&](ProductShape part, int64_t first, Accumulator<float> sums) {
    HWY_DYNAMIC_DISPATCH(multiply_packed)(part, first, a, b, sums);
  });
}

PackedFactor::PackedFactor(int64_t depth, int64_t columns, const Matrix& b)
    : depth_(depth), columns_(columns), panels_(depth * round_up(columns, gemm_panel_width())) {
  const LineReader<float> read(b);
  parallel_for(
      ceil_div(columns, kGemmColumns), depth * kGemmColumns * sizeof(float), [&](int64_t begin, int64_t end) {
        for (int64_t first = begin * kGemmColumns; first < end * kGemmColumns; first += kGemmColumns) {
          HWY_DYNAMIC_DISPATCH(pack_columns)(
              read.lines(), depth, first, std::min(kGemmColumns, columns - first), &panels_[first * depth]);
        }
      });
}

void PackedFactor::multiply(int64_t rows, const Matrix& a, Accumulator<float> c) const {
  const LineReader<float> read(a);
  parallel_for(ceil_div(columns_, kGemmColumns), depth_ * kGemmColumns, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kGemmColumns; first < end * kGemmColumns; first += kGemmColumns) {
      HWY_DYNAMIC_DISPATCH(multiply_columns)({rows, std::min(kGemmColumns, columns_ - first), depth_},
                                             read.lines(), &panels_[first * depth_],
                                             {c.data + first, c.stride, c.accumulate});
    }
  });
}

void gemv(ProductShape shape, const float* a, int64_t a_stride, const Matrix& b, Accumulator<float> c) {
  constexpr int64_t kLongestColumn = 8 * kLongestRunOfTerms;  // its terms are dealt among the lanes
  sum_in_parts(shape, b.transposed ? kLongestColumn : kLongestRunOfTerms, c,
               [&](ProductShape part, int64_t first, Accumulator<float> sums) {
                 HWY_DYNAMIC_DISPATCH(multiply_gemv)(part, a + first, a_stride, b.from(first, 0), sums);
               });
}

}  // namespace foothill::cpu
#endif
