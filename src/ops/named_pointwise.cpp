// The by-name forms of pointwise operators, which torch_npu takes for private formats and under JIT.
#include "ops/arithmetic.h"
#include "ops/compare.h"
#include "ops/unary.h"

namespace foothill::ops {

NAMED_OP(Sub, In x1, In x2, Out y) { subtract_into(y, x1, x2); }
NAMED_OP(Mul, In x1, In x2, Out y) { multiply_into(y, x1, x2); }
NAMED_OP(RealDiv, In x1, In x2, Out y) { divide_into(y, x1, x2); }
NAMED_OP(AxpyV2, In x1, In x2, In alpha, Out y) { assign_result(y, x1 + x2 * alpha, result_type(x1, x2)); }

NAMED_OP(Abs, In x, Out y) { magnitude_into(y, x); }
NAMED_OP(Neg, In x, Out y) { negate_into(y, x); }
NAMED_OP(Ceil, In x, Out y) { rounded_into(y, Function::ceil, x); }
NAMED_OP(Sqrt, In x, Out y) { analytic_into(y, Function::sqrt, x); }
NAMED_OP(Rsqrt, In x, Out y) { analytic_into(y, Function::rsqrt, x); }
NAMED_OP(Sin, In x, Out y) { analytic_into(y, Function::sin, x); }
NAMED_OP(Cos, In x, Out y) { analytic_into(y, Function::cos, x); }
NAMED_OP(Square, In x, Out y) { multiply_into(y, x, x); }

NAMED_OP(Equal, In x1, In x2, Out y) { y = compare(equal, x1, x2); }
NAMED_OP(NotEqual, In x1, In x2, Out y) { y = compare(not_equal, x1, x2); }
NAMED_OP(Less, In x1, In x2, Out y) { y = compare(less, x1, x2); }
NAMED_OP(Greater, In x1, In x2, Out y) { y = compare(greater, x1, x2); }
NAMED_OP(LessEqual, In x1, In x2, Out y) { y = compare(less_equal, x1, x2); }
NAMED_OP(GreaterEqual, In x1, In x2, Out y) { y = compare(greater_equal, x1, x2); }
NAMED_OP(IsFinite, In x, Out y) { y = is_finite(x); }
NAMED_OP(LogicalAnd, In x1, In x2, Out y) {
  x1.allow(only_on(k910, kBool), {"github.com/PaddlePaddle/Paddle/pull/34371"});
  y = not_equal(x1, 0) & not_equal(x2, 0);
}

NAMED_OP(Select, In condition, In x1, In x2, Out y) {
  condition.expect(kBool | kU8);
  assign_result(y, where(condition, x1, x2), result_type(x1, x2));
}

NAMED_OP(ClipByValueV2, In x, In clip_value_min, In clip_value_max, Out y) {
  x.expect(kReals);
  y = minimum(maximum(x, clip_value_min), clip_value_max);
}

NAMED_OP(Relu, In x, Out y) {
  x.expect(kReals);
  y = maximum(x, 0);
}

NAMED_OP(ReluGrad, In gradients, In features, Out backprops) {
  features.expect(kReals);
  backprops = where(less_equal(features, 0), 0, gradients);
}

}  // namespace foothill::ops
