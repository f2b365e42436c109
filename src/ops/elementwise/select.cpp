// Choosing between values: where, masked fill and clamp.
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "prim/index/index.h"
#include "prim/iota.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {
namespace {

// Either bound may be absent. Where they cross, the upper one wins.
template <class Bound>
void clamp_into(const Out& out, const In& x, const Bound& least, const Bound& most) {
  require(least.present() || most.present(), "{} and {} are both null.", least.name(), most.name());
  if (!most.present()) return ordered_into(out, Function::maximum, x, least);
  if (!least.present()) return ordered_into(out, Function::minimum, x, most);
  const DType natural = promote(result_type(x, least), result_type(x, most));
  require(!is_complex(natural), "Values of {} have no order.", natural);
  assign_result(out, minimum(maximum(x, least), most), natural);
}

void fill_masked(const InOut& self, const In& mask, const Tensor& value) {
  mask.expect(kBool | kU8);
  self = where(mask.broadcast(self.shape()), value, self);
}

}  // namespace

ACLNN_OP(SWhere, "aclnn_s_where.h", In condition, In self, In other, Out out) {
  condition.expect(kBool | kU8);
  assign_result(out, where(condition, self, other), result_type(self, other));
}

ACLNN_OP(InplaceMaskedFillScalar, "aclnn_masked_fill_scalar.h", InOut selfRef, In mask, Number value) {
  value.expect_fits(selfRef.dtype());
  fill_masked(selfRef, mask, selfRef.plan().full({}, value, selfRef.dtype()));
}

ACLNN_OP(InplaceMaskedFillTensor, "aclnn_masked_fill_tensor.h", InOut selfRef, In mask, In value) {
  value.expect_numel(1);
  fill_masked(selfRef, mask, cast(value.as({}), selfRef.dtype()));
}

ACLNN_OP(Clamp, "aclnn_clamp.h", In self, Opt<Number> clipValueMin, Opt<Number> clipValueMax, Out out) {
  clamp_into(out, self, clipValueMin, clipValueMax);
}
ACLNN_OP(ClampTensor, "aclnn_clamp.h", In self, Opt<In> clipValueMin, Opt<In> clipValueMax, Out out) {
  clamp_into(out, self, clipValueMin, clipValueMax);
}
ACLNN_OP(ClampMin, "aclnn_clamp.h", In self, Number clipValueMin, Out out) {
  ordered_into(out, Function::maximum, self, clipValueMin);
}
ACLNN_OP(ClampMax, "aclnn_clamp.h", In self, Number clipValueMax, Out out) {
  ordered_into(out, Function::minimum, self, clipValueMax);
}
ACLNN_OP(ClampMinTensor, "aclnn_clamp.h", In self, In clipValueMin, Out out) {
  ordered_into(out, Function::maximum, self, clipValueMin);
}
ACLNN_OP(ClampMaxTensor, "aclnn_clamp.h", In self, In clipValueMax, Out out) {
  ordered_into(out, Function::minimum, self, clipValueMax);
}
ACLNN_OP(InplaceClampMax, "aclnn_clamp.h", InOut selfRef, Number clipValueMax) {
  ordered_into(selfRef, Function::minimum, selfRef, clipValueMax);
}
ACLNN_OP(InplaceClampMinTensor, "aclnn_clamp.h", InOut selfRef, In clipValueMin) {
  ordered_into(selfRef, Function::maximum, selfRef, clipValueMin);
}
ACLNN_OP(InplaceClampMaxTensor, "aclnn_clamp.h", InOut selfRef, In clipValueMax) {
  ordered_into(selfRef, Function::minimum, selfRef, clipValueMax);
}

NAMED_OP(Select, In condition, In x1, In x2, Out y) {
  condition.expect(kBool | kU8);
  assign_result(y, where(condition, x1, x2), result_type(x1, x2));
}

NAMED_OP(ClipByValueV2, In x, In clip_value_min, In clip_value_max, Out y) {
  x.expect(kReals);
  y = minimum(maximum(x, clip_value_min), clip_value_max);
}

// Each row of start and end gives one range along `axis`, or along the last axis one for each of the batch.
NAMED_OP(MaskedFillRange, In x, In start, In end, In value, Out y, Attr<Int> axis) {
  x.expect_rank(1, kMaxRank);
  start.expect(kIndices);
  start.expect_rank(2);
  end.expect_like(start);
  value.expect_dtype_of(x);
  value.expect_shape({start.size(0)});
  const int along = axis.axis_of(x);
  if (start.size(1) != 1) {
    if (along == 0 || along != x.rank() - 1) not_built("A range for each of the batch along axis {}", along);
    start.expect_shape({start.size(0), x.size(0)});
  }
  if (x.numel() == 0 || value.numel() == 0) return y = x;
  const Dims bounds = Dims{start.size(0)}.joined(Dims::filled(x.rank(), 1).with(0, start.size(1)));
  const Tensor position = prim::positions_along(x, along);
  const Tensor covers = greater_equal(position, start.as(bounds)) & less(position, end.as(bounds));
  const Tensor last = prim::max(where(covers, prim::positions_along(covers, 0), prim::kNoIndex), {0});
  const Tensor fills = prim::gather(value, 0, last.as({last.numel()}), {.skipped = prim::kNoIndex});
  y = where(equal(last, prim::kNoIndex), x, fills.as(last.shape()));
}

}  // namespace foothill::ops
