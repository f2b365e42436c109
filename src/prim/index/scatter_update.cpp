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
  // Checking first lets the copy be made straight in the caller's output.
  ScatterUpdate attributes = attributes_of(data, updates, axis);
  data.plan().record(attributes, {.reads = {indices, Tensor(), Tensor()}});
  attributes.is_checked = true;
  Tensor result = data.plan().copy(data);
  data.plan().record(attributes, {.reads = {indices, updates}, .updates = {result}});
  return result;
}

}  // namespace foothill::prim
