// Reductions, and running sums and products.
#include <algorithm>
#include <cmath>

#include "ops/core/op.h"
#include "ops/index/indexing.h"
#include "ops/shape/copy.h"
#include "prim/iota.h"
#include "prim/reduce/reduce.h"
#include "prim/reduce/scan.h"

namespace foothill::ops {
namespace {

using prim::ReduceOp;

constexpr DTypeSet kOrdered = kBool | kReals;
constexpr DTypeSet kInexact = kFloats | kComplex;

// An empty list means every axis.
Dims axes_in(const Ints& dim, const Tensor& self) {
  return dim.empty() ? prim::all_axes(self) : dim.axes_of(self);
}

Dims only_axis(const Int& dim, const Tensor& self) {
  const int axis = dim.axis_of(self);
  return self.rank() == 0 ? Dims{} : Dims{axis};
}

// The input as PyTorch sees it when asked for a result of `dtype`. A cast that changes no value, and no
// arithmetic, is left out.
Tensor seen_as(const Tensor& self, DType dtype) {
  const bool widens = promote(self.dtype(), dtype) == dtype;
  const DType working = self.dtype() == DType::boolean ? DType::i64 : compute_type(self.dtype());
  return widens && compute_type(dtype) == working ? self : cast(self, dtype);
}

Tensor terms_for(const Out& out, const Tensor& self, const Type& dtype) {
  require(dtype.or_else(out.dtype()) == out.dtype(), "Tensor out has dtype {}, but dtype is {}.", out.dtype(),
          *dtype);
  return seen_as(self, out.dtype());
}

Tensor extreme_for(const Out& out, ReduceOp fold, const In& self, const Dims& axes, bool keep_dims) {
  self.expect(kOrdered);
  out.expect_dtype_of(self);
  return prim::reduce(fold, self, axes, keep_dims);
}

void both_extremes(const In& self, const Dims& axes, bool keep_dims, const Out& least, const Out& most) {
  least = extreme_for(least, ReduceOp::min, self, axes, keep_dims);
  most = extreme_for(most, ReduceOp::max, self, axes, keep_dims);
}

// Returns the values.
Tensor locate(ReduceOp fold, const In& self, const Int& dim, bool keep_dims, const Out& indices) {
  self.expect(kOrdered);
  indices.expect(kIndices);
  const auto [values, positions] = prim::find_extreme(fold, self, dim.axis_of(self), keep_dims);
  require(indices.dtype() == DType::i64 || prim::reduced_count(self, only_axis(dim, self)) <= INT32_MAX,
          "Tensor {} has dtype {}, which is too narrow for shape {}.", indices.name(), indices.dtype(),
          self.shape());
  indices = positions;
  return values;
}

void running_extremes(ReduceOp fold, const In& self, const Int& dim, const Out& values, const Out& indices) {
  self.expect(kOrdered);
  values.expect_dtype_of(self);
  indices.expect(kIndices);
  const int axis = dim.axis_of(self);
  const Tensor best = prim::scan(fold, self, axis);
  const Tensor leads = equal(self, best) | not_equal(self, self);
  const Tensor positions =
      self.rank() == 0 ? self.plan().full({}, 0, DType::i64) : prim::positions_along(self, axis);
  values.assign_converted(best);
  indices = prim::scan(ReduceOp::max, where(leads, positions, 0), axis);
}

struct Spread {
  Tensor variance;
  Tensor mean;
};

Spread spread_of(const In& self, const Ints& dim, int64_t correction, bool keep_dims) {
  self.expect(kInexact);
  const Dims axes = axes_in(dim, self);
  const auto [mean, squares] = prim::moments(self, axes);
  const Dims shape = prim::reduced_shape(self, axes, keep_dims);
  const double freedom =
      static_cast<double>(prim::reduced_count(self, axes)) - static_cast<double>(correction);
  return {.variance = squares.as(shape) / std::max(freedom, 0.0), .mean = mean.as(shape)};
}

// The result's dtype is that of the arithmetic, but never makes a complex input real.
Tensor norm_in(DType dtype, const In& self, const Number& order, const Ints& dim, bool keep_dims) {
  self.expect(kInexact);
  require(!is_complex(order.dtype()), "{} is {}, but must be real.", order.name(), Scalar(order));
  const Dims axes = axes_in(dim, self);
  require(order.real() >= 0 || prim::reduced_count(self, axes) > 0,
          "The axes {} of shape {} are empty, so they have no norm of negative order.", axes, self.shape());
  return prim::vector_norm(seen_as(self, promote(self.dtype(), dtype)), order.real(), axes, keep_dims);
}

// Scales down each slice along `dim` whose norm passes `most`.
Tensor renormalized(const In& self, const Number& order, const Int& dim, const Number& most) {
  constexpr double kMargin = 1e-7;  // PyTorch's
  self.expect(kInexact);
  self.expect_rank(2, kMaxRank);
  // Unlike PyTorch, the chip takes 0 (op-plugin:test/test_base_ops/test_renorm.py).
  require(order.real() >= 0, "p is {}, but must not be negative.", Scalar(order));
  const double limit = Real(most.name(), most.real()).within(0, INFINITY);
  if (self.numel() == 0) return self;
  Dims others = prim::all_axes(self);
  others.erase(dim.axis_of(self));
  const Tensor norms = prim::vector_norm(self, order.real(), others, true);
  return self * where(greater(norms, limit), limit / (norms + kMargin), 1);
}

void assign_extreme(const Out& indices, const Out& values, prim::ReduceOp fold, const In& x,
                    const Int& dimension) {
  x.expect(kReals);
  indices.expect(kIndices);
  const auto [extremes, positions] = prim::find_extreme(fold, with_an_axis(x), dimension.axis_of(x));
  assign_dense(indices, positions);
  assign_dense(values, extremes);
}

void expect_reduced(const Out& out, const In& x, const Int& dimension, const Flag& keep_dims) {
  if (x.rank() > 0)
    out.expect_shape(prim::reduced_shape(x, {dimension.axis_of(x)}, keep_dims.or_else(false)));
}

}  // namespace

ACLNN_OP(ReduceSum, "aclnn_reduce_sum.h", In self, Ints dims, Flag keepDims, Type dtype, Out out) {
  out = prim::sum(terms_for(out, self, dtype), axes_in(dims, self), keepDims);
}

ACLNN_OP(ReduceNansum, "aclnn_reduce_nansum.h", In self, Ints dim, Flag keepDim, Type dtype, Out out) {
  const Tensor terms = terms_for(out, self, dtype);
  out = prim::sum(where(equal(terms, terms), terms, false), axes_in(dim, self), keepDim);
}

ACLNN_OP(Mean, "aclnn_mean.h", In self, Ints dim, Flag keepDim, Type dtype, Out out) {
  out.expect(kInexact);
  out = prim::mean(terms_for(out, self, dtype), axes_in(dim, self), keepDim);
}

ACLNN_OP(Prod, "aclnn_prod.h", In self, Type dtype, Out out) {
  out = prim::prod(terms_for(out, self, dtype), prim::all_axes(self));
}

ACLNN_OP(ProdDim, "aclnn_prod.h", In self, Int dim, Flag keepDim, Type dtype, Out out) {
  out = prim::prod(terms_for(out, self, dtype), only_axis(dim, self), keepDim);
}

ACLNN_OP(All, "aclnn_all.h", In self, Ints dim, Flag keepdim, Out out) {
  out = prim::all(self, axes_in(dim, self), keepdim);
}

ACLNN_OP(Any, "aclnn_any.h", In self, Ints dim, Flag keepdim, Out out) {
  out = prim::any(self, axes_in(dim, self), keepdim);
}

ACLNN_OP(Max, "aclnn_max.h", In self, Out out) {
  out = extreme_for(out, ReduceOp::max, self, prim::all_axes(self), false);
}

ACLNN_OP(Min, "aclnn_min.h", In self, Out out) {
  out = extreme_for(out, ReduceOp::min, self, prim::all_axes(self), false);
}

ACLNN_OP(Amax, "aclnn_amax.h", In self, Ints dim, Flag keepDim, Out out) {
  out = extreme_for(out, ReduceOp::max, self, axes_in(dim, self), keepDim);
}

ACLNN_OP(Amin, "aclnn_amin.h", In self, Ints dim, Flag keepDim, Out out) {
  out = extreme_for(out, ReduceOp::min, self, axes_in(dim, self), keepDim);
}

ACLNN_OP(Aminmax, "aclnn_aminmax.h", In self, Ints dim, Flag keepDim, Out minOut, Out maxOut) {
  both_extremes(self, axes_in(dim, self), keepDim, minOut, maxOut);
}

ACLNN_OP(AminmaxAll, "aclnn_aminmax_all.h", In self, Out minOut, Out maxOut) {
  both_extremes(self, prim::all_axes(self), false, minOut, maxOut);
}

ACLNN_OP(AminmaxDim, "aclnn_aminmax_dim.h", In self, Int dim, Flag keepDim, Out minOut, Out maxOut) {
  both_extremes(self, only_axis(dim, self), keepDim, minOut, maxOut);
}

ACLNN_OP(MaxDim, "aclnn_max_dim.h", In self, Int dim, Flag keepdim, Out out, Out indices) {
  out.expect_dtype_of(self);
  out = locate(ReduceOp::max, self, dim, keepdim, indices);
}

ACLNN_OP(MinDim, "aclnn_min_dim.h", In self, Int dim, Flag keepdim, Out out, Out indices) {
  out.expect_dtype_of(self);
  out = locate(ReduceOp::min, self, dim, keepdim, indices);
}

ACLNN_OP(ArgMax, "aclnn_argmax.h", In self, Int dim, Flag keepdim, Out out) {
  locate(ReduceOp::max, self, dim, keepdim, out);
}

ACLNN_OP(ArgMin, "aclnn_argmin.h", In self, Int dim, Flag keepdim, Out out) {
  locate(ReduceOp::min, self, dim, keepdim, out);
}

ACLNN_OP(VarCorrection, "aclnn_var.h", In self, Ints dim, Int correction, Flag keepdim, Out out) {
  out = spread_of(self, dim, correction, keepdim).variance;
}

ACLNN_OP(Std, "aclnn_std.h", In self, Ints dim, Int correction, Flag keepdim, Out out) {
  out = sqrt(spread_of(self, dim, correction, keepdim).variance);
}

ACLNN_OP(VarMean, "aclnn_var_mean.h", In self, Ints dim, Int correction, Flag keepdim, Out varOut,
         Out meanOut) {
  const Spread spread = spread_of(self, dim, correction, keepdim);
  varOut = spread.variance;
  meanOut = spread.mean;
}

ACLNN_OP(StdMeanCorrection, "aclnn_std_mean_correction.h", In self, Ints dim, Int correction, Flag keepdim,
         Out stdOut, Out meanOut) {
  const Spread spread = spread_of(self, dim, correction, keepdim);
  stdOut = sqrt(spread.variance);
  meanOut = spread.mean;
}

ACLNN_OP(Norm, "aclnn_norm.h", In self, Number pScalar, Ints dim, Flag keepdim, Out out) {
  out = norm_in(out.dtype(), self, pScalar, dim, keepdim);
}

ACLNN_OP(LinalgVectorNorm, "aclnn_linalg_vector_norm.h", In self, Number ord, Ints dims, Flag keepDims,
         Type dtype, Out out) {
  require(real_of(dtype.or_else(out.dtype())) == real_of(out.dtype()),
          "Tensor out has dtype {}, but dtype is {}.", out.dtype(), *dtype);
  out = norm_in(out.dtype(), self, ord, dims, keepDims);
}

ACLNN_OP(Renorm, "aclnn_renorm.h", In self, Number p, Int dim, Number maxNorm, Out out) {
  out = renormalized(self, p, dim, maxNorm);
}

ACLNN_OP(InplaceRenorm, "aclnn_renorm.h", InOut selfRef, Number p, Int dim, Number maxNorm) {
  selfRef = renormalized(selfRef, p, dim, maxNorm);
}

ACLNN_OP(LogSumExp, "aclnn_logsumexp.h", In self, Ints dim, Flag keepDim, Out out) {
  out = prim::log_sum_exp(self, axes_in(dim, self), keepDim);
}

ACLNN_OP(Cumsum, "aclnn_cumsum.h", In self, Int dim, Type dtype, Out out) {
  out = prim::scan(ReduceOp::sum, terms_for(out, self, dtype), dim.axis_of(self));
}

ACLNN_OP(Cumprod, "aclnn_cumprod.h", In input, Number dim, Type dtype, Out out) {
  require(is_integer(dim.dtype()), "dim is {}, but must be an integer.", Scalar(dim));
  out = prim::scan(ReduceOp::product, terms_for(out, input, dtype),
                   Int(dim.name(), dim.integer()).axis_of(input));
}

ACLNN_OP(Cummax, "aclnn_cummax.h", In self, Int dim, Out valuesOut, Out indicesOut) {
  running_extremes(ReduceOp::max, self, dim, valuesOut, indicesOut);
}

ACLNN_OP(Cummin, "aclnn_cummin.h", In self, Int dim, Out valuesOut, Out indicesOut) {
  running_extremes(ReduceOp::min, self, dim, valuesOut, indicesOut);
}

NAMED_OP(ReduceSum, In x, Ints axes, Out y, Opt<Attr<Flag>> keep_dims) {
  assign_dense(y, prim::sum(x, axes_in(axes, x), keep_dims.or_else(false)));
}

NAMED_OP(ReduceMean, In x, Ints axes, Out y, Opt<Attr<Flag>> keep_dims) {
  x.expect(kInexact);
  assign_dense(y, prim::mean(x, axes_in(axes, x), keep_dims.or_else(false)));
}

NAMED_OP(ReduceMax, In x, Ints axes, Out y, Opt<Attr<Flag>> keep_dims) {
  assign_dense(y, extreme_for(y, ReduceOp::max, x, axes_in(axes, x), keep_dims.or_else(false)));
}

NAMED_OP(ReduceMin, In x, Ints axes, Out y, Opt<Attr<Flag>> keep_dims) {
  assign_dense(y, extreme_for(y, ReduceOp::min, x, axes_in(axes, x), keep_dims.or_else(false)));
}

NAMED_OP(ReduceAll, In x, Ints axes, Out y, Opt<Attr<Flag>> keep_dims) {
  assign_dense(y, prim::all(x, axes_in(axes, x), keep_dims.or_else(false)));
}

NAMED_OP(ReduceAny, In x, Ints axes, Out y, Opt<Attr<Flag>> keep_dims) {
  assign_dense(y, prim::any(x, axes_in(axes, x), keep_dims.or_else(false)));
}

NAMED_OP(ArgMaxWithValue, In x, Out indice, Out values, Attr<Int> dimension, Opt<Attr<Flag>> keep_dims) {
  expect_reduced(values, x, dimension, keep_dims);
  assign_extreme(indice, values, prim::ReduceOp::max, x, dimension);
}

NAMED_OP(ArgMinWithValue, In x, Out indice, Out values, Attr<Int> dimension, Opt<Attr<Flag>> keep_dims) {
  expect_reduced(values, x, dimension, keep_dims);
  assign_extreme(indice, values, prim::ReduceOp::min, x, dimension);
}

// Replaces one element of each line along `dimension`.
NAMED_OP(ArgMaxGrad, In var, In indices, In updates, Out y, Attr<Int> dimension) {
  var.expect_rank(1, kMaxRank);
  const int axis = dimension.axis_of(var);
  const Dims lines = var.shape().with(axis, 1);
  indices.expect(kIndices);
  indices.expect_numel(lines.product());
  updates.expect_numel(lines.product());
  updates.expect_dtype_of(var);
  prim::check_index(indices, var.size(axis), {.name = "indices"});
  y = where(equal(prim::positions_along(var, axis), indices.as(lines)), updates.as(lines), var);
}

}  // namespace foothill::ops
