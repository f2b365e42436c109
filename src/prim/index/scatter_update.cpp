#include "prim/index/scatter_update.h"

#include "plan/plan.h"

namespace foothill::prim {
namespace {

ScatterUpdate attributes_of(const Tensor& data, const Tensor& updates, int axis) {
  return {.axis = axis, .batches = data.size(0), .room = data.size(axis), .length = updates.size(axis)};
}

}  // namespace

void scatter_update(const Tensor& data, const Tensor& indices, const Tensor& updates, int axis) {
  data.plan().record(attributes_of(data, updates, axis), {.reads = {indices, updates}, .updates = {data}});
}

Tensor scatter_updated(const Tensor& data, const Tensor& indices, const Tensor& updates, int axis) {
  // The copy may be made straight in the caller's output, which a bad index must leave alone.
  data.plan().record(attributes_of(data, updates, axis), {.reads = {indices, Tensor(), Tensor()}});
  Tensor result = data.plan().copy(data);
  scatter_update(result, indices, updates, axis);
  return result;
}

}  // namespace foothill::prim
