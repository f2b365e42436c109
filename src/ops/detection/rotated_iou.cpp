// The overlaps of rotated boxes.
#include "ops/detection/boxes.h"
#include "prim/conv/boxes.h"

namespace foothill::ops {
namespace {

struct RotatedPair {
  RotatedPair(const In& boxes, const In& query_boxes, bool by_corners)
      : first(rotated(numbers_first(boxes, 3, 1, 5), by_corners)),
        second(rotated(numbers_first(query_boxes, 3, 1, 5), by_corners)) {
    query_boxes.expect_shape(query_boxes.shape().with(0, boxes.size(0)));
  }

  Tensor first;
  Tensor second;
};

}  // namespace

NAMED_OP(RotatedOverlaps, In boxes, In query_boxes, Out overlaps, Opt<Attr<Flag>> trans) {
  const RotatedPair pair(boxes, query_boxes, trans.or_else(false));
  overlaps = prim::box_overlaps(pair.first, pair.second);
}

// Clients set both of their thresholds as `value`. No source shows what they do, but DrivingSDK's test
// expects the plain overlap at 1e-5.
NAMED_OP(RotatedIou, In boxes, In query_boxes, Out iou, Opt<Attr<Flag>> trans, Opt<Attr<Text>> mode,
         Opt<Attr<Flag>> is_cross, Opt<Attr<Real>> value) {
  if (mode.or_else("iou") != "iou") not_built("The mode {:?}", *mode);
  if (!is_cross.or_else(true)) not_built("RotatedIou without is_cross");
  if (std::abs(value.or_else(0)) > 1e-5) not_built("A threshold of {}", *value);
  const RotatedPair pair(boxes, query_boxes, trans.or_else(false));
  const auto areas = [](const Tensor& shapes) { return shapes.select(2, 2) * shapes.select(2, 3); };
  const Tensor shared = prim::box_overlaps(pair.first, pair.second);
  const Tensor both = areas(pair.first).unsqueeze(2) + areas(pair.second).unsqueeze(1);
  iou = where(equal(shared, 0), 0, shared / (both - shared));
}

}  // namespace foothill::ops
