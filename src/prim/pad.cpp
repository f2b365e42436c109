#include "prim/pad.h"

#include <algorithm>

#include "base/error.h"
#include "plan/plan.h"

namespace foothill::prim {

Tensor pad(const Tensor& x, const Dims& before, const Dims& after, const Tensor& value) {
  Dims shape = x.shape();
  Pad attributes{.before = before};
  Tensor kept = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape[axis] = checked_add(x.size(axis), checked_add(before[axis], after[axis]));
    require(shape[axis] >= 0, "Padding axis {} of shape {} by {} and {} gives a negative length.", axis,
            x.shape(), before[axis], after[axis]);
    const int64_t first = -std::clamp<int64_t>(before[axis], -x.size(axis), 0);
    const int64_t last = x.size(axis) + std::clamp<int64_t>(after[axis], -x.size(axis), 0);
    kept = kept.narrow(axis, first, std::max<int64_t>(last - first, 0));
    attributes.before[axis] = std::max<int64_t>(before[axis], 0);
  }
  if (kept.numel() == 0) return value.as({}).broadcast(shape);
  if (kept.shape() == shape) return kept;

  Tensor y = x.plan().empty(shape, x.dtype());
  x.plan().record(attributes, {.reads = {kept, value}, .writes = {y}});
  return y;
}

Tensor pad(const Tensor& x, const Dims& before, const Dims& after, const Scalar& value) {
  return pad(x, before, after, x.plan().full({}, value, x.dtype()));
}

Tensor pad_to(const Tensor& x, int axis, int64_t length, const Scalar& value) {
  const Dims none = Dims::filled(x.rank(), 0);
  return pad(x, none, none.with(axis, length - x.size(axis)), value);
}

}  // namespace foothill::prim
