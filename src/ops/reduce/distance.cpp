// Distances between the rows of matrices.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/core/op.h"
#include "prim/index/index.h"
#include "prim/iota.h"
#include "prim/reduce/distances.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The gradients and the by-name operators write an infinite order as -1.
double decoded_order(const Real& p) { return *p == -1 ? kInfinity : p.within(0, kInfinity); }

// [batch..., rows of x1, rows of x2]
Dims pairs_shape(const In& x1, const In& x2) {
  x1.expect(kFloats);
  x2.expect_dtype_of(x1);
  x1.expect_rank(2, kMaxRank - 1);
  x2.expect_rank(2, kMaxRank - 1);
  require(x1.size(-1) == x2.size(-1), "{} and {} have shapes {} and {}, but need rows of one length.",
          x1.name(), x2.name(), x1.shape(), x2.shape());
  return broadcast_shapes(x1.shape().first(x1.rank() - 2), x2.shape().first(x2.rank() - 2))
      .joined({x1.size(-2), x2.size(-2)});
}

// Fills `result` with body(differences, first row, rows), a band of x1's rows at a time. All the differences
// together would take as many times the distances' memory as a row has elements.
template <class Body>
Tensor by_bands(const Tensor& x1, const Tensor& x2, const Dims& pairs, const Dims& result_shape,
                const Body& body) {
  constexpr int64_t kBandElements = int64_t{1} << 17;
  constexpr int64_t kMaxBands = 512;
  const Tensor result = x1.plan().empty(result_shape, x1.dtype());
  const int64_t rows = x1.size(-2);
  const int64_t per_row = checked_mul(pairs.with(pairs.size() - 2, 1).product(), x1.size(-1));
  const int64_t band = std::max({int64_t{1}, kBandElements / (per_row + 1), ceil_div(rows, kMaxBands)});
  for (int64_t first = 0; first < rows; first += band) {
    const int64_t count = std::min(band, rows - first);
    const Tensor differences =
        x1.narrow(-2, first, count).unsqueeze(x1.rank() - 1) - x2.unsqueeze(x2.rank() - 2);
    x1.plan().write(result.narrow(-2, first, count), body(differences, first, count));
  }
  return result;
}

Tensor distances(const Tensor& x1, const Tensor& x2, const Dims& pairs, double p) {
  if (x1.size(-1) == 0) return x1.plan().full(pairs, 0, x1.dtype());
  const Dims batch = pairs.first(pairs.size() - 2);
  const auto stacked = [&](const Tensor& x) {
    return cast(x, compute_type(x.dtype()))
        .broadcast(batch.joined(x.shape().last(2)))
        .as({batch.product(), x.size(-2), x.size(-1)});
  };
  const Tensor all = x1.plan().empty(Dims{batch.product()}.joined(pairs.last(2)), DType::f32);
  if (x1.plan().try_record(prim::Distances{p},
                           {.reads = {stacked(x1), stacked(x2.transpose(-1, -2))}, .writes = {all}}))
    return all.as(pairs);
  return by_bands(x1, x2, pairs, pairs, [&](const Tensor& differences, int64_t, int64_t) {
    return prim::vector_norm(differences, p, {-1});
  });
}

// The gradient through the differences, summed over x2's rows. As in PyTorch, it is zero where the norm is
// not differentiable.
Tensor gradient_of(const Tensor& differences, const Tensor& grad, const Tensor& distance, double p) {
  const Tensor sign = map(Function::sign, differences);
  Tensor derivative = sign;
  if (p == 0) {
    derivative = full_like(differences, 0);
  } else if (std::isinf(p)) {
    // The chip does not round the differences first (op-plugin:test/test_base_ops/test_cdist_backward.py).
    derivative = where(greater_equal(abs(differences), distance), sign, 0);
  } else if (p != 1) {
    const Tensor share =
        p == 2 ? differences / distance : sign * map(Function::pow, abs(differences) / distance, p - 1);
    derivative = where(equal(differences, 0) | equal(distance, 0), 0, share);
  }
  return prim::sum(derivative * grad, {-2});
}

}  // namespace

// Any mode gives the exact differences; the others only permit a shortcut.
ACLNN_OP(Cdist, "aclnn_cdist.h", In x1, In x2, Real32 p, Int computeMode, Out out) {
  computeMode.within(0, 2);
  out = distances(x1, x2, pairs_shape(x1, x2), p.within(0, kInfinity));
}

ACLNN_OP(Pdist, "aclnn_pdist.h", In self, Real32 p, Out out) {
  self.expect_rank(2);
  const double order = p.within(0, kInfinity);
  const int64_t rows = self.size(0);
  const auto pairs_before = [&](int64_t row) { return checked_mul(row, 2 * rows - row - 1) / 2; };
  self.expect(kFloats);
  out.expect_shape({pairs_before(rows)});
  const Tensor result = self.plan().empty(out.shape(), self.dtype());
  // A band of rows meets the later ones, which leaves little of the square's other half to drop.
  constexpr int64_t kBands = 32;
  for (int64_t first = 0, band = std::max(kBands, ceil_div(rows, kBands)); first + 1 < rows; first += band) {
    const int64_t count = std::min(band, rows - first);
    const int64_t later = rows - first;
    const Tensor all =
        distances(self.narrow(0, first, count), self.narrow(0, first, later), {count, later}, order);
    const Tensor places = self.plan().empty({all.numel()}, DType::i64);
    prim::nonzero(less(prim::positions_along(all, 0), prim::positions_along(all, 1)), places,
                  prim::Nonzero::Layout::flat);
    const int64_t pairs = pairs_before(first + count) - pairs_before(first);
    self.plan().write(result.narrow(0, pairs_before(first), pairs),
                      prim::gather(all.as({all.numel()}), 0, places.narrow(0, 0, pairs)));
  }
  out = result;
}

ACLNN_OP(CdistBackward, "aclnn_cdist_backward.h", In grad, In x1, In x2, In cdist, Real32 p, Out out) {
  const double order = decoded_order(p);
  const Dims pairs = pairs_shape(x1, x2);
  cdist.expect_dtype_of(x1);
  cdist.expect_shape(pairs);
  grad.expect_like(cdist);
  const Dims shape = pairs.with(pairs.size() - 1, x1.size(-1));
  out = by_bands(x1, x2, pairs, shape, [&](const Tensor& differences, int64_t first, int64_t count) {
    const auto band = [&](const Tensor& x) { return x.narrow(-2, first, count).unsqueeze(x.rank()); };
    return gradient_of(differences, band(grad), band(cdist), order);
  });
}

// For these two, the client expands every input to [batch..., rows of x1, rows of x2, length].
NAMED_OP(Cdist, In x1, In x2, Attr<Real> p, Out y) {
  x1.expect(kFloats);
  x1.expect_rank(3, kMaxRank);
  x2.expect_like(x1);
  y = prim::vector_norm(x1 - x2, decoded_order(p), {-1});
}

NAMED_OP(CdistGrad, In grad, In x1, In x2, In cdist, Attr<Real> p, Out y) {
  x1.expect(kFloats);
  x1.expect_rank(3, kMaxRank);
  for (const In* each : {&grad, &x2, &cdist}) each->expect_like(x1);
  y = gradient_of(x1 - x2, grad, cdist, decoded_order(p));
}

}  // namespace foothill::ops
