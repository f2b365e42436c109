#include "cpu/reduce/norm_loops.h"

#include <cmath>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/norm_loops.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include <hwy/cache_control.h>

#include "cpu/simd/vector_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kPrefetchedBytes = 1024;

// Calls step(offset of the row, piece) all over a slab.
template <class Step>
HWY_INLINE void for_slab(Slab slab, const Step& step) {
  for (int64_t row = 0; row < slab.rows; ++row) {
    for_pieces(slab.columns, [&](Piece piece) FOOTHILL_LANES { step(row * slab.stride, piece); });
  }
}

HWY_INLINE Floats input_gradient(Floats g, Floats x, GradTerms terms) {
  const Floats correction =
      hn::MulAdd(hn::Sub(x, splat(terms.mean)), splat(terms.slope), splat(terms.offset));
  return hn::MulAdd(g, splat(terms.scale), correction);
}

// Two vectors rounded to a 16-bit float, as the bits of one. No NaN among them may carry a payload.
template <class T>
HWY_INLINE Floats narrowed_pair(Floats first, Floats second) {
  const hn::Repartition<T, FloatTag> both;
  const hn::Rebind<T, FloatTag> half;
  if constexpr (std::is_same_v<T, hwy::bfloat16_t>) {
    const hn::RebindToSigned<FloatTag> words;
    const auto rounded = [&](Floats values) FOOTHILL_LANES {
      const hn::RebindToUnsigned<FloatTag> tag;
      const auto bits = hn::BitCast(tag, values);
      const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
      return hn::ShiftRight<16>(hn::BitCast(words, hn::Add(hn::Add(bits, hn::Set(tag, 0x7FFF)), is_odd)));
    };
    return hn::BitCast(
        kTag, hn::OrderedDemote2To(hn::RebindToSigned<decltype(both)>(), rounded(first), rounded(second)));
  } else {
    return hn::BitCast(kTag, hn::Combine(both, hn::DemoteTo(half, second), hn::DemoteTo(half, first)));
  }
}

template <class T>
struct Loops {
  static const T* typed(const void* elements) { return static_cast<const T*>(elements); }
  static T* typed(void* elements) { return static_cast<T*>(elements); }

  static Sums deviations(const void* x, Slab slab, float center) {
    Total plain;
    Total squares;
    for_slab(slab, [&](int64_t row, Piece piece) FOOTHILL_LANES {
      const Floats deviation = piece.fresh(hn::Sub(piece.load(typed(x) + row), splat(center)));
      plain.add(deviation);
      squares.add_products(deviation, deviation);
    });
    return {plain.value(), squares.value()};
  }

  static void normalize_row(void* y, const void* x, int64_t columns, float mean, float rstd,
                            const float* weight, const float* bias) {
    for_pieces(columns, [=](Piece piece) FOOTHILL_LANES {
      const Floats standard = hn::Mul(hn::Sub(piece.load(typed(x)), splat(mean)), splat(rstd));
      piece.store(hn::MulAdd(standard, piece.load(weight), piece.load(bias)), typed(y));
    });
  }

  class RowSums {
   public:
    HWY_INLINE explicit RowSums(const GradRow& row) : row_(row) {}

    HWY_INLINE void add(Piece piece, Floats weight) {
      const Floats dy = piece.fresh(piece.load(typed(row_.dy)));
      const Floats product = piece.fresh(hn::Mul(dy, hn::Sub(piece.load(typed(row_.x)), splat(row_.mean))));
      plain_.add_products(dy, weight);
      weighted_.add_products(product, weight);
      // Both are loaded before either is stored, as they may lie a multiple of 4 KiB apart.
      const Floats dbias = hn::Add(dy, piece.load(row_.dbias));
      piece.store(hn::MulAdd(product, splat(row_.rstd), piece.load(row_.dweight)), row_.dweight);
      piece.store(dbias, row_.dbias);
    }
    HWY_INLINE Sums value() const { return {plain_.value(), weighted_.value()}; }

   private:
    const GradRow row_;
    Total plain_;
    Total weighted_;
  };

  static Sums row_grad_sums(const GradRow& row) {
    RowSums sums(row);
    for_pieces(row.columns, [&, weights = row.weight](Piece piece)
                                FOOTHILL_LANES { sums.add(piece, piece.load(weights)); });
    return sums.value();
  }

  static Sums row_grad(void* dx, const GradRow& row, GradTerms terms, const GradRow& next, bool streams) {
    RowSums sums(next);
    const auto gradient = [&sums, terms, dy = typed(row.dy), x = typed(row.x),
                           weights = row.weight](Piece piece) FOOTHILL_LANES {
      const Floats weight = piece.load(weights);
      sums.add(piece, weight);
      return input_gradient(hn::Mul(piece.load(dy), weight), piece.load(x), terms);
    };
    constexpr int64_t kPerStore = kLanes * sizeof(float) / sizeof(T);
    constexpr int64_t kPerLine = kLineBytes / sizeof(T);
    const int64_t columns = row.columns;
    // Any NaN among the inputs makes `slope` NaN.
    if (!streams || std::isnan(terms.slope) || columns % kPerLine != 0 ||
        reinterpret_cast<uintptr_t>(dx) % kLineBytes != 0) {
      for_pieces(columns, [&](Piece piece) FOOTHILL_LANES { piece.store(gradient(piece), typed(dx)); });
      return sums.value();
    }
    const T* const next_dy = typed(next.dy);
    const T* const next_x = typed(next.x);
    for (int64_t at = 0; at < columns; at += kPerLine) {
      constexpr size_t kAhead = kPrefetchedBytes / sizeof(T);
      hwy::Prefetch(next_dy + at + kAhead);
      hwy::Prefetch(next_x + at + kAhead);
      // A line's stores go out together, or it may be sent to memory in parts.
      Floats line[kPerLine / kPerStore];
#pragma GCC unroll 4
      for (int64_t part = 0; part < kPerLine / kPerStore; ++part) {
        const int64_t first = at + part * kPerStore;
        line[part] = gradient({first, kLanes, 0});
        if constexpr (kPerStore > kLanes) {
          line[part] = narrowed_pair<T>(line[part], gradient({first + kLanes, kLanes, 0}));
        }
      }
#pragma GCC unroll 4
      for (int64_t part = 0; part < kPerLine / kPerStore; ++part) {
        hn::Stream(line[part], kTag, reinterpret_cast<float*>(typed(dx) + at + part * kPerStore));
      }
    }
    return sums.value();
  }

  static void normalize_slab(void* y, const void* x, Slab slab, float mean, float scale, float bias) {
    for_slab(slab, [=](int64_t row, Piece piece) FOOTHILL_LANES {
      const Floats deviation = hn::Sub(piece.load(typed(x) + row), splat(mean));
      piece.store(hn::MulAdd(deviation, splat(scale), splat(bias)), typed(y) + row);
    });
  }

  static Sums slab_grad_sums(const void* dy, const void* x, Slab slab, float mean) {
    Total plain;
    Total weighted;
    for_slab(slab, [&](int64_t row, Piece piece) FOOTHILL_LANES {
      const Floats g = piece.fresh(piece.load(typed(dy) + row));
      plain.add(g);
      weighted.add_products(g, piece.fresh(hn::Sub(piece.load(typed(x) + row), splat(mean))));
    });
    return {plain.value(), weighted.value()};
  }

  static void slab_grad(void* dx, const void* dy, const void* x, Slab slab, GradTerms terms) {
    for_slab(slab, [=](int64_t row, Piece piece) FOOTHILL_LANES {
      piece.store(input_gradient(piece.load(typed(dy) + row), piece.load(typed(x) + row), terms),
                  typed(dx) + row);
    });
  }
};

}  // namespace

NormLoops find_norm_loops(DType dtype) {
  return with_model_float(dtype, []<class T>() {
    using Of = Loops<T>;
    return NormLoops{Of::deviations,     Of::normalize_row,  Of::row_grad_sums, Of::row_grad,
                     Of::normalize_slab, Of::slab_grad_sums, Of::slab_grad};
  });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {

HWY_EXPORT(find_norm_loops);

NormLoops norm_loops(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_norm_loops)(dtype); }

void finish_streaming() { hwy::FlushStream(); }

}  // namespace foothill::cpu
#endif
