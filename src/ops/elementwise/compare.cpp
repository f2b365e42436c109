// Comparisons and tests of values.
#include "ops/elementwise/compare.h"

#include <cmath>

#include "prim/reduce/reduce.h"

namespace foothill::ops {

Tensor compare(Relation relation, const Tensor& a, const Term& b) {
  const DType common = result_type(a, b);
  require(!is_complex(common) || relation == equal || relation == not_equal, "Values of {} have no order.",
          common);
  // Both sides are converted first, so 0.1 equals an fp16 tensor that holds it, and -1 a uint8 that holds
  // 255.
  const Tensor left = cast(a, common);
  return relation(left,
                  b.tensor() != nullptr ? cast(*b.tensor(), common) : a.plan().full({}, b.number(), common));
}

Tensor is_finite(const Tensor& x) { return equal(x - x, 0); }

ACLNN_OP(EqScalar, "aclnn_eq_scalar.h", In self, Number other, Out out) { out = compare(equal, self, other); }
ACLNN_OP(InplaceEqScalar, "aclnn_eq_scalar.h", InOut selfRef, Number other) {
  selfRef = compare(equal, selfRef, other);
}
ACLNN_OP(EqTensor, "aclnn_eq_tensor.h", In self, In other, Out out) { out = compare(equal, self, other); }
ACLNN_OP(InplaceEqTensor, "aclnn_eq_tensor.h", InOut selfRef, In other) {
  selfRef = compare(equal, selfRef, other);
}

ACLNN_OP(NeScalar, "aclnn_ne_scalar.h", In self, Number other, Out out) {
  out = compare(not_equal, self, other);
}
ACLNN_OP(InplaceNeScalar, "aclnn_ne_scalar.h", InOut selfRef, Number other) {
  selfRef = compare(not_equal, selfRef, other);
}
ACLNN_OP(NeTensor, "aclnn_ne_tensor.h", In self, In other, Out out) { out = compare(not_equal, self, other); }
ACLNN_OP(InplaceNeTensor, "aclnn_ne_tensor.h", InOut selfRef, In other) {
  selfRef = compare(not_equal, selfRef, other);
}

ACLNN_OP(LtScalar, "aclnn_lt_scalar.h", In self, Number other, Out out) { out = compare(less, self, other); }
ACLNN_OP(InplaceLtScalar, "aclnn_lt_scalar.h", InOut selfRef, Number other) {
  selfRef = compare(less, selfRef, other);
}
ACLNN_OP(LtTensor, "aclnn_lt_tensor.h", In self, In other, Out out) { out = compare(less, self, other); }
ACLNN_OP(InplaceLtTensor, "aclnn_lt_tensor.h", InOut selfRef, In other) {
  selfRef = compare(less, selfRef, other);
}

ACLNN_OP(LeScalar, "aclnn_le_scalar.h", In self, Number other, Out out) {
  out = compare(less_equal, self, other);
}
// Despite its name: its one known caller is torch_npu's `number >= self`.
ACLNN_OP(LessScalar, "aclnn_less_scalar.h", In self, Number other, Out out) {
  out = compare(less_equal, self, other);
}
ACLNN_OP(InplaceLeScalar, "aclnn_le_scalar.h", InOut selfRef, Number other) {
  selfRef = compare(less_equal, selfRef, other);
}
ACLNN_OP(LeTensor, "aclnn_le_tensor.h", In self, In other, Out out) {
  out = compare(less_equal, self, other);
}
ACLNN_OP(InplaceLeTensor, "aclnn_le_tensor.h", InOut selfRef, In other) {
  selfRef = compare(less_equal, selfRef, other);
}

ACLNN_OP(GtScalar, "aclnn_gt_scalar.h", In self, Number other, Out out) {
  out = compare(greater, self, other);
}
ACLNN_OP(InplaceGtScalar, "aclnn_gt_scalar.h", InOut selfRef, Number other) {
  selfRef = compare(greater, selfRef, other);
}
ACLNN_OP(GtTensor, "aclnn_gt_tensor.h", In self, In other, Out out) { out = compare(greater, self, other); }
ACLNN_OP(InplaceGtTensor, "aclnn_gt_tensor.h", InOut selfRef, In other) {
  selfRef = compare(greater, selfRef, other);
}

ACLNN_OP(GeScalar, "aclnn_ge_scalar.h", In self, Number other, Out out) {
  out = compare(greater_equal, self, other);
}
ACLNN_OP(InplaceGeScalar, "aclnn_ge_scalar.h", InOut selfRef, Number other) {
  selfRef = compare(greater_equal, selfRef, other);
}
ACLNN_OP(GeTensor, "aclnn_ge_tensor.h", In self, In other, Out out) {
  out = compare(greater_equal, self, other);
}
ACLNN_OP(InplaceGeTensor, "aclnn_ge_tensor.h", InOut selfRef, In other) {
  selfRef = compare(greater_equal, selfRef, other);
}

ACLNN_OP(IsFinite, "aclnn_isfinite.h", In self, Out out) { out = is_finite(self); }

ACLNN_OP(IsInf, "aclnn_is_inf.h", In self, Out out) {
  self.expect(kReals | kBool);
  out = equal(self, INFINITY) | equal(self, -INFINITY);
}

ACLNN_OP(IsPosInf, "aclnn_isposinf.h", In self, Out out) {
  self.expect(kReals | kBool);
  out = equal(self, INFINITY);
}

ACLNN_OP(IsNegInf, "aclnn_isneginf.h", In self, Out out) {
  self.expect(kReals | kBool);
  out = equal(self, -INFINITY);
}

ACLNN_OP(IsClose, "aclnn_isclose.h", In self, In other, Real rtol, Real atol, Flag equalNan, Out out) {
  other.expect_dtype_of(self);
  const Tensor gap = abs(self - other);
  const Tensor allowed = abs(other) * rtol.within(0, INFINITY) + atol.within(0, INFINITY);
  const Tensor close = equal(self, other) | (is_finite(gap) & less_equal(gap, allowed));
  out = equalNan ? close | (not_equal(self, self) & not_equal(other, other)) : close;
}

ACLNN_OP(Equal, "aclnn_equal.h", In self, In other, Out out) {
  out.expect_numel(1);
  out = self.shape() == other.shape() ? prim::all(equal(self, other), prim::all_axes(self))
                                      : full_like(out, false);
}

ACLNN_OP(Signbit, "aclnn_signbit.h", In self, Out out) {
  self.expect(kReals | kBool);
  const int bits = bits_of(self.dtype());
  const DType pattern = bits == 16 ? DType::i16 : (bits == 32 ? DType::i32 : DType::i64);
  out = less(is_floating(self.dtype()) ? self.reinterpret(pattern) : self, 0);
}

NAMED_OP(Equal, In x1, In x2, Out y) { y = compare(equal, x1, x2); }
NAMED_OP(NotEqual, In x1, In x2, Out y) { y = compare(not_equal, x1, x2); }
NAMED_OP(Less, In x1, In x2, Out y) { y = compare(less, x1, x2); }
NAMED_OP(Greater, In x1, In x2, Out y) { y = compare(greater, x1, x2); }
NAMED_OP(LessEqual, In x1, In x2, Out y) { y = compare(less_equal, x1, x2); }
NAMED_OP(GreaterEqual, In x1, In x2, Out y) { y = compare(greater_equal, x1, x2); }
NAMED_OP(IsFinite, In x, Out y) { y = is_finite(x); }

}  // namespace foothill::ops
