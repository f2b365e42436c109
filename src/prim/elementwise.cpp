#include "prim/elementwise.h"

#include <array>

#include "base/error.h"
#include "plan/plan.h"

namespace foothill {
namespace {

// The compute type in which `function` takes arguments of the promoted type `dtype`.
DType working_type(Function function, DType dtype) {
  if (function == Function::complex) return DType::f64;
  if (function >= Function::div && category(dtype) < 2) return DType::f32;
  if (function >= Function::neg && dtype == DType::boolean) return DType::i64;
  return compute_type(dtype);
}

DType type_of_result(Function function, DType working) {
  if (function >= Function::equal && function <= Function::less_equal) return DType::boolean;
  if (function == Function::complex) return DType::c128;
  const bool is_real = function == Function::abs || function == Function::real || function == Function::imag;
  return is_real ? real_of(working) : working;
}

// Unlike result_type, this ignores rank: a value that happens to have none must not lose precision.
DType promoted(const Term& a, const Term& b) {
  if (a.tensor() != nullptr && b.tensor() != nullptr) {
    return promote(a.tensor()->dtype(), b.tensor()->dtype());
  }
  return result_type(a, b);
}

Tensor record(Plan& plan, Function function, const Tensor* condition, const Term& a, const Term& b) {
  const DType working = working_type(function, promoted(a, b));
  const auto on = [&](const Tensor& x, const Tensor& y) {
    const std::array<const Tensor*, 3> arguments = {condition, &x, &y};
    return plan.apply(function, std::span(arguments).subspan(condition == nullptr ? 1 : 0), working,
                      type_of_result(function, working));
  };
  const auto with_first = [&](const Tensor& x) {
    return b.tensor() != nullptr ? on(x, *b.tensor()) : on(x, plan.full({}, b.number(), working));
  };
  return a.tensor() != nullptr ? with_first(*a.tensor()) : with_first(plan.full({}, a.number(), working));
}

// `minor` counts only if it is of a higher category than `major`.
DType promote_by_category(DType major, DType minor) {
  if (category(minor) <= category(major)) return major;
  return is_complex(minor) && is_floating(major) ? promote(major, DType::c32) : minor;
}

}  // namespace

Tensor map(Function function, const Tensor& x) {
  const Tensor* argument = &x;
  const DType working = working_type(function, x.dtype());
  return x.plan().apply(function, {&argument, 1}, working, type_of_result(function, working));
}

Tensor map(Function function, const Term& a, const Term& b) {
  const Tensor* tensor = a.tensor() != nullptr ? a.tensor() : b.tensor();
  check_invariant(tensor != nullptr, "Elementwise work was asked of plain numbers.");
  return record(tensor->plan(), function, nullptr, a, b);
}

Tensor where(const Tensor& condition, const Term& if_true, const Term& if_false) {
  return record(condition.plan(), Function::select, &condition, if_true, if_false);
}

Tensor cast(const Tensor& x, DType dtype) {
  return !x.present() || x.dtype() == dtype ? x : x.plan().convert(x, dtype);
}

Tensor full_like(const Tensor& x, const Scalar& value) { return x.plan().full(x.shape(), value, x.dtype()); }

DType result_type(const Term& a, const Term& b) {
  if (a.tensor() == nullptr) {
    return promote(b.tensor() != nullptr ? b.tensor()->dtype() : promote(DType::boolean, b.number()),
                   a.number());
  }
  if (b.tensor() == nullptr) return promote(a.tensor()->dtype(), b.number());
  const Tensor& x = *a.tensor();
  const Tensor& y = *b.tensor();
  if ((x.rank() == 0) == (y.rank() == 0)) return promote(x.dtype(), y.dtype());
  return x.rank() == 0 ? promote_by_category(y.dtype(), x.dtype())
                       : promote_by_category(x.dtype(), y.dtype());
}

}  // namespace foothill
