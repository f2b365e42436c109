// Writing a run of positions into each of several batches, as into a key-value cache.
#pragma once

#include <string_view>

#include "base/dims.h"

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Operands: indices (i32 or i64), updates, data (updated). Row b of indices is (start), for batch b, or
// (batch, start). Without updates and data, it only checks the indices.
struct ScatterUpdate {
  static constexpr std::string_view kName = "scatter_update";
  int axis;
  int64_t batches;          // of data
  int64_t room;             // data's length along the axis
  int64_t length;           // that of updates
  bool is_checked = false;  // an earlier launch has checked the indices
};

// data[batch, ..., start + j, ...] = updates[b, ..., j, ...], with j along `axis`, which is not the first.
// A target that leaves data or overlaps another is a fault, and nothing is written.
void scatter_update(const Tensor& data, const Tensor& indices, const Tensor& updates, int axis);

// The same on a copy of data.
Tensor scatter_updated(const Tensor& data, const Tensor& indices, const Tensor& updates, int axis);

}  // namespace foothill::prim
