// Geometry for object detection: overlaps of rotated boxes, suppression, and pooling over regions.
//
// A box is five f64 numbers: its center's x and y, its width and height, and its angle in radians. One whose
// width times height is not positive overlaps nothing.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/dims.h"

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Reads boxes [batch, N, 5] and [batch, K, 5]. Writes the area that each pair shares, f64 [batch, N, K].
struct BoxOverlaps {
  static constexpr std::string_view kName = "box_overlaps";
};

// Reads boxes [sets, N, 5] and i64 candidates [groups, N]; each set serves as many groups in a row. Writes
// the first candidates [groups, most] whose IoU with every earlier choice is at most the threshold. In both
// lists kNoIndex stands for no box.
struct Nms {
  static constexpr std::string_view kName = "suppress_boxes";
  double threshold;
};

// Reads i64 image numbers [R], f64 regions [R, 4] of left, top, width and height, and images [N, C, H, W].
// Writes the means of each region's bins [R, C', rows, columns], which like the images are f32 or f64.
struct RoiPool {
  static constexpr std::string_view kName = "pool_regions";
  enum class Method : uint8_t {
    interpolated,       // RoIAlign (arxiv.org/abs/1703.06870)
    position_sensitive  // whole cells, and a channel for each bin (arxiv.org/abs/1605.06409)
  };
  Method method;
  int64_t samples = 0;      // along each side of a bin; 0 takes one for each cell that it spans
  bool transposed = false;  // reads the bins and writes the images
};

Tensor box_overlaps(const Tensor& first, const Tensor& second);
Tensor suppress_boxes(const Tensor& boxes, const Tensor& candidates, double threshold, int64_t most);
Tensor roi_pool(const RoiPool& attributes, const Tensor& numbers, const Tensor& regions, const Tensor& x,
                const Dims& result_shape);

}  // namespace foothill::prim
