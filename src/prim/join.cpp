#include "prim/join.h"

#include "plan/plan.h"

namespace foothill::prim {

Tensor joined(std::span<const Tensor> parts, int axis) {
  const Tensor& first = parts.front();
  int64_t length = 0;
  for (const Tensor& part : parts) length += part.present() ? part.size(axis) : 0;
  if (length == first.size(axis)) return first;
  Tensor whole = first.plan().empty(first.shape().with(first.resolve(axis), length), first.dtype());
  int64_t start = 0;
  for (const Tensor& part : parts) {
    if (!part.present()) continue;
    const Tensor room = whole.narrow(axis, start, part.size(axis));
    first.plan().write(room, part.broadcast(room.shape()));
    start += part.size(axis);
  }
  return whole;
}

}  // namespace foothill::prim
