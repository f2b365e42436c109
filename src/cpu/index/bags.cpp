#include "prim/index/bags.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "cpu/gemm/gemm.h"
#include "cpu/kernel.h"
#include "cpu/read_once.h"
#include "cpu/scratch.h"
#include "cpu/simd/targets.h"
#include "cpu/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/index/bags.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

enum : uint8_t { kTable, kIndices, kStarts, kFactors, kResult, kWinners };

// Rows lie anywhere, so the hardware cannot foresee them.
constexpr int64_t kRowsAhead = 16;

template <class T>
void fold(const Launch& launch, int64_t first_bag, int64_t end_bag) {
  const View& table = launch[kTable];
  const int64_t width = table.shape[1];
  const int64_t total = launch[kIndices].numel();
  const auto* indices = data<int64_t>(launch[kIndices]);
  const auto* factors = data<float>(launch[kFactors]);
  const auto start_of = [&](int64_t bag) {
    return bag == launch[kStarts].numel()
               ? total
               : std::clamp<int64_t>(read_once(data<int64_t>(launch[kStarts])[bag]), 0, total);
  };
  const T* rows = data<T>(table);
  const uint64_t row_count = table.shape[0];
  const int64_t stride = table.strides[0];
  const auto row_at = [&](int64_t at) -> const T* {
    const uint64_t index = read_once(indices[at]);
    return index < row_count ? rows + index * stride : nullptr;
  };
  const hn::RebindToSigned<FloatTag> integers;
  const bool sums = !launch[kWinners].present();
  const Scratch<double> totals(width);  // of a long bag
  const Scratch<int32_t> places(round_up(width, kLanes));
  for (int64_t bag = first_bag; bag < end_bag; ++bag) {
    float* result = data<float>(launch[kResult]) + bag * width;
    std::fill_n(result, width, 0.0F);
    bool is_empty = true;
    int64_t terms = 0;
    for (int64_t at = start_of(bag), end = start_of(bag + 1); at < end; ++at) {
      const T* row = row_at(at);
      if (row == nullptr) continue;
      const T* later = row_at(std::min(at + kRowsAhead, total - 1));
      const Floats factor = splat(factors == nullptr ? 1 : factors[at]);
      for_vectors(width, [&](int64_t column, int64_t count) FOOTHILL_LANES {
        if (later != nullptr) __builtin_prefetch(later + column);
        const Floats x = load(row + column, count);
        const Floats so_far = load(result + column, count);
        if (sums) return store(hn::MulAdd(x, factor, so_far), result + column, count);
        const auto wins =
            hn::Or(hn::SetMask(kTag, is_empty), hn::Not(hn::Or(hn::Le(x, so_far), hn::IsNaN(so_far))));
        store(hn::IfThenElse(wins, x, so_far), result + column, count);
        hn::BlendedStore(hn::Set(integers, static_cast<int32_t>(at)), hn::RebindMask(integers, wins),
                         integers, &places[column]);
      });
      is_empty = false;
      if (!sums || ++terms % kLongestRunOfTerms != 0) continue;
      if (terms == kLongestRunOfTerms) std::fill_n(totals.get(), width, 0.0);
      for (int64_t column = 0; column < width; ++column)
        totals[column] += std::exchange(result[column], 0.0F);
    }
    for (int64_t column = 0; terms >= kLongestRunOfTerms && column < width; ++column) {
      result[column] = static_cast<float>(totals[column] + result[column]);
    }
    if (sums) continue;
    int64_t* winners = data<int64_t>(launch[kWinners]) + bag * width;
    for (int64_t column = 0; column < width; ++column)
      winners[column] = is_empty ? 0 : indices[places[column]];
  }
}

}  // namespace

void fold_bags(const Launch& launch, int64_t begin, int64_t end) {
  with_model_float(launch[kTable].dtype, [&]<class T>() { fold<T>(launch, begin, end); });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {
namespace {

HWY_EXPORT(fold_bags);

class FoldBagsKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    if (launch[1].numel() > std::numeric_limits<int32_t>::max()) return "2^31 indices or more";
    return kModelFloats.has(launch[0].dtype) ? "" : "this dtype";
  }

  bool accepts(const Launch& /*launch*/, size_t operand, const View& view) const override {
    return operand == 0 ? view.has_dense_rows() : view.is_dense();
  }

  void run(const Launch& launch) const override {
    const int64_t bags = launch[2].numel();
    parallel_for(bags, (launch[1].numel() / bags + 1) * bytes_of(DType::f32, launch[0].shape[1]),
                 [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(fold_bags)(launch, begin, end); });
  }
};

const Registration<prim::FoldBags, FoldBagsKernel> kFoldBags;

}  // namespace
}  // namespace foothill::cpu
#endif
