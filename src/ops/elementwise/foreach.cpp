// One operation on each tensor of a list.
#include <array>

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "prim/index/index.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {
namespace {

// Each element sees the results of those before it, as in PyTorch.
void for_each_output(const auto& record, const Outs& out, const auto&... lists) {
  (lists.expect_size(out.size()), ...);
  for (size_t index = 0; index < out.size(); ++index) {
    record(index);
    out[index].plan().commit();
  }
}

void analytic_each(Function function, const Ins& x, const Outs& out) {
  for_each_output([&](size_t i) { float_unary_into(out[i], function, x[i]); }, out, x);
}

// The forms without V2 take their number as a tensor.
Tensor number_in(const In& scalar) {
  scalar.expect_numel(1);
  return scalar.as({});
}

void combine_each(decltype(add_into) combine, const Ins& x1, const Ins& x2, const Term& alpha,
                  const Outs& out) {
  for_each_output(
      [&](size_t i) {
        if (alpha.tensor() == nullptr && (out[i].dtype() != DType::f16 || alpha.number().is_one())) {
          return combine(out[i], x1[i], x2[i], alpha.number());
        }
        combine(out[i], x1[i], fitted::kMultiplyAddSteps.fp16_step(x2[i] * alpha, out[i].dtype()), 1);
      },
      out, x1, x2);
}

void accumulate_each(Function function, const Ins& x1, const Ins& x2, const Ins& x3, const Tensor& factors,
                     const Outs& out) {
  const Tensor each = factors.broadcast({std::ssize(out)});
  for_each_output(
      [&](size_t i) {
        accumulate_into(out[i], x1[i], function, x2[i], x3[i], each.select(0, static_cast<int64_t>(i)));
      },
      out, x1, x2, x3);
}

// The values of roundMode.
constexpr std::array<std::pair<int64_t, Function>, 4> kRoundings = {
    {{1, Function::round}, {2, Function::floor}, {3, Function::ceil}, {5, Function::trunc}}};
constexpr int64_t kFraction = 7;

}  // namespace

ACLNN_OP(ForeachAddList, "aclnn_foreach_add_list.h", Ins x1, Ins x2, In alpha, Outs out) {
  combine_each(add_into, x1, x2, number_in(alpha), out);
}
ACLNN_OP(ForeachAddListV2, "aclnn_foreach_add_list_v2.h", Ins x1, Ins x2, Number alpha, Outs out) {
  combine_each(add_into, x1, x2, alpha, out);
}
ACLNN_OP(ForeachAddScalar, "aclnn_foreach_add_scalar.h", Ins x, In scalar, Outs out) {
  for_each_output([&](size_t i) { add_into(out[i], x[i], number_in(scalar)); }, out, x);
}
ACLNN_OP(ForeachAddScalarV2, "aclnn_foreach_add_scalar_v2.h", Ins x, Number scalar, Outs out) {
  for_each_output([&](size_t i) { add_into(out[i], x[i], scalar); }, out, x);
}
ACLNN_OP(ForeachAddScalarList, "aclnn_foreach_add_scalar_list.h", Ins x, Numbers scalars, Outs out) {
  for_each_output([&](size_t i) { add_into(out[i], x[i], scalars[i]); }, out, x, scalars);
}

ACLNN_OP(ForeachSubList, "aclnn_foreach_sub_list.h", Ins x1, Ins x2, In alpha, Outs out) {
  combine_each(subtract_into, x1, x2, number_in(alpha), out);
}
ACLNN_OP(ForeachSubListV2, "aclnn_foreach_sub_list_v2.h", Ins x1, Ins x2, Number alpha, Outs out) {
  combine_each(subtract_into, x1, x2, alpha, out);
}
ACLNN_OP(ForeachSubScalar, "aclnn_foreach_sub_scalar.h", Ins x, In scalar, Outs out) {
  for_each_output([&](size_t i) { subtract_into(out[i], x[i], number_in(scalar)); }, out, x);
}
ACLNN_OP(ForeachSubScalarV2, "aclnn_foreach_sub_scalar_v2.h", Ins x, Number scalar, Outs out) {
  for_each_output([&](size_t i) { subtract_into(out[i], x[i], scalar); }, out, x);
}
ACLNN_OP(ForeachSubScalarList, "aclnn_foreach_sub_scalar_list.h", Ins x, Numbers scalars, Outs out) {
  for_each_output([&](size_t i) { subtract_into(out[i], x[i], scalars[i]); }, out, x, scalars);
}

ACLNN_OP(ForeachMulList, "aclnn_foreach_mul_list.h", Ins x1, Ins x2, Outs out) {
  for_each_output([&](size_t i) { multiply_into(out[i], x1[i], x2[i]); }, out, x1, x2);
}
ACLNN_OP(ForeachMulScalar, "aclnn_foreach_mul_scalar.h", Ins x, In scalar, Outs out) {
  for_each_output([&](size_t i) { multiply_into(out[i], x[i], number_in(scalar)); }, out, x);
}
ACLNN_OP(ForeachMulScalarV2, "aclnn_foreach_mul_scalar_v2.h", Ins x, Number scalar, Outs out) {
  for_each_output([&](size_t i) { multiply_into(out[i], x[i], scalar); }, out, x);
}
ACLNN_OP(ForeachMulScalarList, "aclnn_foreach_mul_scalar_list.h", Ins x, Numbers scalars, Outs out) {
  for_each_output([&](size_t i) { multiply_into(out[i], x[i], scalars[i]); }, out, x, scalars);
}

ACLNN_OP(ForeachDivList, "aclnn_foreach_div_list.h", Ins x1, Ins x2, Outs out) {
  for_each_output([&](size_t i) { divide_into(out[i], x1[i], x2[i]); }, out, x1, x2);
}
ACLNN_OP(ForeachDivScalar, "aclnn_foreach_div_scalar.h", Ins x, In scalar, Outs out) {
  for_each_output([&](size_t i) { divide_into(out[i], x[i], number_in(scalar)); }, out, x);
}
ACLNN_OP(ForeachDivScalarV2, "aclnn_foreach_div_scalar_v2.h", Ins x, Number scalar, Outs out) {
  for_each_output([&](size_t i) { divide_into(out[i], x[i], scalar); }, out, x);
}
ACLNN_OP(ForeachDivScalarList, "aclnn_foreach_div_scalar_list.h", Ins x, Numbers scalars, Outs out) {
  for_each_output([&](size_t i) { divide_into(out[i], x[i], scalars[i]); }, out, x, scalars);
}

ACLNN_OP(ForeachMaximumList, "aclnn_foreach_maximum_list.h", Ins x1, Ins x2, Outs out) {
  for_each_output([&](size_t i) { ordered_into(out[i], Function::maximum, x1[i], x2[i]); }, out, x1, x2);
}
ACLNN_OP(ForeachMaximumScalar, "aclnn_foreach_maximum_scalar.h", Ins x, In scalar, Outs out) {
  for_each_output([&](size_t i) { ordered_into(out[i], Function::maximum, x[i], number_in(scalar)); }, out,
                  x);
}
ACLNN_OP(ForeachMaximumScalarV2, "aclnn_foreach_maximum_scalar_v2.h", Ins x, Number scalar, Outs out) {
  for_each_output([&](size_t i) { ordered_into(out[i], Function::maximum, x[i], scalar); }, out, x);
}
ACLNN_OP(ForeachMaximumScalarList, "aclnn_foreach_maximum_scalar_list.h", Ins x, Numbers scalars, Outs out) {
  for_each_output([&](size_t i) { ordered_into(out[i], Function::maximum, x[i], scalars[i]); }, out, x,
                  scalars);
}

ACLNN_OP(ForeachMinimumList, "aclnn_foreach_minimum_list.h", Ins x1, Ins x2, Outs out) {
  for_each_output([&](size_t i) { ordered_into(out[i], Function::minimum, x1[i], x2[i]); }, out, x1, x2);
}
ACLNN_OP(ForeachMinimumScalar, "aclnn_foreach_minimum_scalar.h", Ins x, In scalar, Outs out) {
  for_each_output([&](size_t i) { ordered_into(out[i], Function::minimum, x[i], number_in(scalar)); }, out,
                  x);
}
ACLNN_OP(ForeachMinimumScalarV2, "aclnn_foreach_minimum_scalar_v2.h", Ins x, Number scalar, Outs out) {
  for_each_output([&](size_t i) { ordered_into(out[i], Function::minimum, x[i], scalar); }, out, x);
}
ACLNN_OP(ForeachMinimumScalarList, "aclnn_foreach_minimum_scalar_list.h", Ins x, Numbers scalars, Outs out) {
  for_each_output([&](size_t i) { ordered_into(out[i], Function::minimum, x[i], scalars[i]); }, out, x,
                  scalars);
}

ACLNN_OP(ForeachPowList, "aclnn_foreach_pow_list.h", Ins x1, Ins x2, Outs out) {
  for_each_output([&](size_t i) { power_into(out[i], x1[i], x2[i]); }, out, x1, x2);
}
ACLNN_OP(ForeachPowScalar, "aclnn_foreach_pow_scalar.h", Ins x, In scalar, Outs out) {
  for_each_output([&](size_t i) { power_into(out[i], x[i], number_in(scalar)); }, out, x);
}
ACLNN_OP(ForeachPowScalarV2, "aclnn_foreach_pow_scalar_v2.h", Ins x, Number scalar, Outs out) {
  for_each_output([&](size_t i) { power_into(out[i], x[i], scalar); }, out, x);
}
ACLNN_OP(ForeachPowScalarList, "aclnn_foreach_pow_scalar_list.h", Ins x, Numbers scalars, Outs out) {
  for_each_output([&](size_t i) { power_into(out[i], x[i], scalars[i]); }, out, x, scalars);
}

ACLNN_OP(ForeachPowScalarAndTensor, "aclnn_foreach_pow_scalar_and_tensor.h", Number scalar, Ins x, Outs out) {
  for_each_output([&](size_t i) { power_into(out[i], scalar, x[i]); }, out, x);
}

ACLNN_OP(ForeachAddcmulScalar, "aclnn_foreach_addcmul_scalar.h", Ins x1, Ins x2, Ins x3, In scalar,
         Outs out) {
  accumulate_each(Function::mul, x1, x2, x3, number_in(scalar), out);
}
ACLNN_OP(ForeachAddcmulScalarList, "aclnn_foreach_addcmul_scalar_list.h", Ins x1, Ins x2, Ins x3, In scalars,
         Outs out) {
  scalars.expect_shape({std::ssize(out)});
  accumulate_each(Function::mul, x1, x2, x3, scalars, out);
}
ACLNN_OP(ForeachAddcmulScalarV2, "aclnn_foreach_addcmul_scalar_v2.h", Ins x1, Ins x2, Ins x3, Number scalar,
         Outs out) {
  for_each_output([&](size_t i) { accumulate_into(out[i], x1[i], Function::mul, x2[i], x3[i], scalar); }, out,
                  x1, x2, x3);
}
ACLNN_OP(ForeachAddcdivScalar, "aclnn_foreach_addcdiv_scalar.h", Ins x1, Ins x2, Ins x3, In scalar,
         Outs out) {
  accumulate_each(Function::div, x1, x2, x3, number_in(scalar), out);
}
ACLNN_OP(ForeachAddcdivScalarList, "aclnn_foreach_addcdiv_scalar_list.h", Ins x1, Ins x2, Ins x3, In scalars,
         Outs out) {
  scalars.expect_shape({std::ssize(out)});
  accumulate_each(Function::div, x1, x2, x3, scalars, out);
}
ACLNN_OP(ForeachAddcdivScalarV2, "aclnn_foreach_addcdiv_scalar_v2.h", Ins x1, Ins x2, Ins x3, Number scalar,
         Outs out) {
  for_each_output([&](size_t i) { accumulate_into(out[i], x1[i], Function::div, x2[i], x3[i], scalar); }, out,
                  x1, x2, x3);
}
ACLNN_OP(ForeachLerpScalar, "aclnn_foreach_lerp_scalar.h", Ins x1, Ins x2, Number weight, Outs out) {
  for_each_output([&](size_t i) { lerp_into(out[i], x1[i], x2[i], weight); }, out, x1, x2);
}
ACLNN_OP(ForeachLerpList, "aclnn_foreach_lerp_list.h", Ins x1, Ins x2, Ins weight, Outs out) {
  for_each_output([&](size_t i) { lerp_into(out[i], x1[i], x2[i], weight[i]); }, out, x1, x2, weight);
}

ACLNN_OP(ForeachAbs, "aclnn_foreach_abs.h", Ins x, Outs out) {
  for_each_output([&](size_t i) { magnitude_into(out[i], x[i]); }, out, x);
}
ACLNN_OP(ForeachNeg, "aclnn_foreach_neg.h", Ins x, Outs out) {
  for_each_output([&](size_t i) { negate_into(out[i], x[i]); }, out, x);
}
ACLNN_OP(ForeachReciprocal, "aclnn_foreach_reciprocal.h", Ins x, Outs out) {
  for_each_output([&](size_t i) { divide_into(out[i], 1, x[i]); }, out, x);
}
ACLNN_OP(ForeachSign, "aclnn_foreach_sign.h", Ins x, Outs out) {
  for_each_output([&](size_t i) { sign_into(out[i], x[i]); }, out, x);
}
ACLNN_OP(ForeachSqrt, "aclnn_foreach_sqrt.h", Ins x, Outs out) { analytic_each(Function::sqrt, x, out); }
ACLNN_OP(ForeachExp, "aclnn_foreach_exp.h", Ins x, Outs out) { analytic_each(Function::exp, x, out); }
ACLNN_OP(ForeachExpm1, "aclnn_foreach_expm1.h", Ins x, Outs out) { analytic_each(Function::expm1, x, out); }
ACLNN_OP(ForeachLog, "aclnn_foreach_log.h", Ins x, Outs out) { analytic_each(Function::log, x, out); }
ACLNN_OP(ForeachLog1p, "aclnn_foreach_log1p.h", Ins x, Outs out) { analytic_each(Function::log1p, x, out); }
ACLNN_OP(ForeachLog2, "aclnn_foreach_log2.h", Ins x, Outs out) { analytic_each(Function::log2, x, out); }
ACLNN_OP(ForeachLog10, "aclnn_foreach_log10.h", Ins x, Outs out) { analytic_each(Function::log10, x, out); }
ACLNN_OP(ForeachSin, "aclnn_foreach_sin.h", Ins x, Outs out) { analytic_each(Function::sin, x, out); }
ACLNN_OP(ForeachCos, "aclnn_foreach_cos.h", Ins x, Outs out) { analytic_each(Function::cos, x, out); }
ACLNN_OP(ForeachTan, "aclnn_foreach_tan.h", Ins x, Outs out) { analytic_each(Function::tan, x, out); }
ACLNN_OP(ForeachAsin, "aclnn_foreach_asin.h", Ins x, Outs out) { analytic_each(Function::asin, x, out); }
ACLNN_OP(ForeachAcos, "aclnn_foreach_acos.h", Ins x, Outs out) { analytic_each(Function::acos, x, out); }
ACLNN_OP(ForeachAtan, "aclnn_foreach_atan.h", Ins x, Outs out) { analytic_each(Function::atan, x, out); }
ACLNN_OP(ForeachSinh, "aclnn_foreach_sinh.h", Ins x, Outs out) { analytic_each(Function::sinh, x, out); }
ACLNN_OP(ForeachCosh, "aclnn_foreach_cosh.h", Ins x, Outs out) { analytic_each(Function::cosh, x, out); }
ACLNN_OP(ForeachTanh, "aclnn_foreach_tanh.h", Ins x, Outs out) { analytic_each(Function::tanh, x, out); }
ACLNN_OP(ForeachSigmoid, "aclnn_foreach_sigmoid.h", Ins x, Outs out) {
  analytic_each(Function::sigmoid, x, out);
}
ACLNN_OP(ForeachErf, "aclnn_foreach_erf.h", Ins x, Outs out) { analytic_each(Function::erf, x, out); }
ACLNN_OP(ForeachErfc, "aclnn_foreach_erfc.h", Ins x, Outs out) { analytic_each(Function::erfc, x, out); }
ACLNN_OP(ForeachCopy, "aclnn_foreach_copy.h", Ins x, Outs out) {
  for_each_output([&](size_t i) { out[i].assign_converted(x[i]); }, out, x);
}
ACLNN_OP(ForeachZeroInplace, "aclnn_foreach_zero_inplace.h", InOuts x) {
  for_each_output([&](size_t i) { x[i] = full_like(x[i], 0); }, x);
}
ACLNN_OP(ForeachNorm, "aclnn_foreach_norm.h", Ins x, Number scalar, Outs out) {
  x.expect_size(out.size());
  for (size_t i = 0; i < x.size(); ++i) {
    x[i].expect(kFloats);
    out[i] = prim::vector_norm(x[i], scalar.real(), prim::all_axes(x[i]));
  }
}

// The mode is data, so every rounding is computed, and one is chosen.
ACLNN_OP(ForeachRoundOffNumber, "aclnn_foreach_round_off_number.h", Ins x, In roundMode, Outs out) {
  roundMode.expect(kIntegers);
  const Tensor chosen = number_in(roundMode);
  Tensor unknown = where(equal(chosen, kFraction), INT64_MIN, chosen);
  for (const auto& rounding : kRoundings) unknown = where(equal(chosen, rounding.first), INT64_MIN, unknown);
  prim::check_index(unknown, 0, {.name = "roundMode, which must be 1, 2, 3, 5 or 7,", .skipped = INT64_MIN});
  const auto round = [&](size_t i) {
    x[i].expect(kFloats);
    Tensor result = x[i] - map(Function::trunc, x[i]);
    for (const auto& [mode, function] : kRoundings)
      result = where(equal(chosen, mode), map(function, x[i]), result);
    out[i] = result;
  };
  for_each_output(round, out, x);
}

ACLNN_OP(ForeachRoundOffNumberV2, "aclnn_foreach_round_off_number_v2.h", Ins x, Number roundMode, Outs out) {
  const auto round = [&](size_t i) {
    for (const auto& [mode, function] : kRoundings) {
      if (roundMode.integer() == mode) return rounded_into(out[i], function, x[i]);
    }
    if (roundMode.integer() != kFraction) not_built("roundMode {}", roundMode.integer());
    fraction_into(out[i], x[i]);
  };
  for_each_output(round, out, x);
}

}  // namespace foothill::ops
