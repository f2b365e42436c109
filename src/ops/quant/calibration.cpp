// IFMR: the int8 scale and offset that lose least of some data (op-plugin:test/test_base_ops/test_ifmr.py).
#include <cfloat>
#include <cmath>

#include "ops/core/op.h"
#include "ops/shape/copy.h"
#include "prim/index/index.h"
#include "prim/iota.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {
namespace {

constexpr int64_t kMaxTrials = 4096;

Tensor rounded(const Tensor& x) { return map(Function::round, x); }

// Factors from the start of the range up to, but not including, its end.
Tensor trial_factors(const In& data, const Reals& range, const Real& step) {
  range.expect_size(2);
  require(range[0] < range[1] && step > 0, "search_range must rise, and search_step be above 0.");
  const double count = std::ceil((range[1] - range[0]) / step);
  if (!(count <= kMaxTrials)) not_built("A search of more than {} steps", kMaxTrials);
  const Tensor steps = prim::iota(data.plan(), static_cast<int64_t>(count));
  return cast(steps, compute_type(data.dtype())) * *step + range[0];
}

Tensor losses_of(const In& data, const Tensor& scales, const Tensor& offsets) {
  Tensor losses = data.plan().empty(scales.shape(), scales.dtype());
  for (int64_t trial = 0; trial < scales.numel(); ++trial) {
    const Tensor scale = scales.select(0, trial);
    const Tensor offset = offsets.select(0, trial);
    const Tensor code = minimum(maximum(rounded(data / scale) + offset, INT8_MIN), INT8_MAX);
    data.plan().write(losses.select(0, trial),
                      prim::sum_of_squares((code - offset) * scale - data, prim::all_axes(data)));
  }
  return losses;
}

}  // namespace

// cumsum holds the running counts of a histogram from data_min to data_max.
NAMED_OP(IFMR, In data, In data_min, In data_max, In cumsum, Out scale, Out offset, Attr<Real> min_percentile,
         Attr<Real> max_percentile, Attr<Reals> search_range, Attr<Real> search_step,
         Attr<Flag> with_offset) {
  data.expect(kFloats);
  for (const In& bound : {data_min, data_max}) {
    bound.expect(kFloats);
    bound.expect_numel(1);
  }
  cumsum.expect(kIndices);
  cumsum.expect_rank(1);
  const auto quantile = [&](double share) {
    const Tensor bins_below = prim::mean(cast(less(cumsum / data.numel(), share), DType::f32), {0});
    return bins_below * (data_max.as({}) - data_min.as({})) + data_min.as({});
  };
  const Tensor high = quantile(max_percentile.within(0, 1));
  const Tensor low = quantile(1 - min_percentile.within(0, 1));
  const Tensor factors = trial_factors(data, search_range, search_step);
  const Tensor bottom = minimum(low, 0);
  const Tensor steps = with_offset ? (maximum(high, 0) * factors - bottom) / UINT8_MAX
                                   : maximum(abs(high), abs(low)) * factors / INT8_MAX;
  const Tensor scales = where(less(steps, FLT_EPSILON), 1, steps);
  const Tensor offsets = with_offset ? INT8_MIN - rounded(bottom / scales) : full_like(scales, 0);
  const Tensor best =
      prim::find_extreme(prim::ReduceOp::min, losses_of(data, scales, offsets), 0, true).second;
  assign_dense(scale, prim::gather(scales, 0, best));
  assign_dense(offset, prim::gather(offsets, 0, best));
}

}  // namespace foothill::ops
