#include "prim/index/index.h"

#include "base/error.h"
#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {
namespace {

// With an update for every few elements, converting the whole target to fp32 costs less than grouping the
// updates.
constexpr int64_t kDenseShare = 8;
// With this many updates for each element, adding them one by one in fp32 would lose digits.
constexpr int64_t kLongSum = 2048;

// The index as the kernels take it.
Tensor spread(const Tensor& index, int axis, const Tensor& indexed) {
  check_invariant(axis >= 0 && axis < index.rank() && index.rank() <= indexed.rank(),
                  "An index has the wrong rank.");
  Dims shape = indexed.shape().first(axis);
  shape.push_back(index.size(axis));
  return cast(index, DType::i64).broadcast(shape.joined(indexed.shape().last(index.rank() - axis - 1)));
}

}  // namespace

void check_index(const Tensor& index, int64_t size, const IndexRule& rule) {
  if (index.numel() > 0) index.plan().record(CheckIndex{size, rule}, {.reads = {cast(index, DType::i64)}});
}

Tensor gather(const Tensor& source, int axis, const Tensor& index, const IndexRule& rule) {
  const Tensor positions = spread(index, axis, source);
  Tensor result = source.plan().empty(positions.shape(), source.dtype());
  source.plan().record(Gather{axis, rule}, {.reads = {source, positions}, .writes = {result}});
  return result;
}

void scatter(const Tensor& target, int axis, const Tensor& index, const Tensor& updates, Combine combine,
             const IndexRule& rule) {
  const DType wide = compute_type(target.dtype());
  const Tensor positions = spread(index, axis, target);
  const bool is_long = wide == DType::f32 && positions.numel() / kLongSum > target.numel();
  const bool is_dense = wide != target.dtype() && index.numel() * kDenseShare >= target.numel();
  if (combine == Combine::add && (is_long || is_dense)) {
    const Tensor sums = target.plan().copy(cast(target, is_long ? DType::f64 : wide));
    scatter(sums, axis, index, updates, combine, rule);
    return target.plan().write(target, sums);
  }
  const bool stays_wide = combine != Combine::replace && updates.dtype() == wide;
  Tensor values = stays_wide ? updates : cast(updates, target.dtype());
  // A literal would otherwise be stored at its broadcast size.
  if (values.rank() == 0) values = target.plan().copy(values);
  target.plan().record(Scatter{axis, combine, rule},
                       {.reads = {positions, values.broadcast(positions.shape())}, .updates = {target}});
}

Tensor along(const Tensor& index, int axis, int rank) {
  return index.as(Dims::filled(rank, 1).with(axis, index.numel()));
}

Tensor nonzero(const Tensor& x, const Tensor& coordinates, Nonzero::Layout layout) {
  Tensor count = x.plan().empty({}, DType::i64);
  x.plan().record(Nonzero{layout}, {.reads = {cast(x, DType::boolean)}, .writes = {coordinates, count}});
  return count;
}

}  // namespace foothill::prim
