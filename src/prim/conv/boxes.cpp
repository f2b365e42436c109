#include "prim/conv/boxes.h"

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {

Tensor box_overlaps(const Tensor& first, const Tensor& second) {
  const Tensor areas = first.plan().empty({first.size(0), first.size(1), second.size(1)}, DType::f64);
  first.plan().record(BoxOverlaps{}, {.reads = {first, second}, .writes = {areas}});
  return areas;
}

Tensor suppress_boxes(const Tensor& boxes, const Tensor& candidates, double threshold, int64_t most) {
  const Tensor chosen = boxes.plan().empty({candidates.size(0), most}, DType::i64);
  boxes.plan().record(Nms{threshold}, {.reads = {boxes, candidates}, .writes = {chosen}});
  return chosen;
}

Tensor roi_pool(const RoiPool& attributes, const Tensor& numbers, const Tensor& regions, const Tensor& x,
                const Dims& result_shape) {
  const Tensor images = cast(numbers, DType::i64);
  const Tensor wide = cast(x, compute_type(x.dtype()));
  const Tensor result = x.plan().empty(result_shape, wide.dtype());
  x.plan().record(attributes, {.reads = {images, cast(regions, DType::f64), wide}, .writes = {result}});
  return result;
}

}  // namespace foothill::prim
