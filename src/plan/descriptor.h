// A tensor as a caller describes it, whether as an aclTensor or an aclTensorDesc with its buffer.
#pragma once

#include <memory>
#include <string>

#include "base/format.h"
#include "base/view.h"

namespace foothill {

class Tensor;

struct Descriptor {
  View view;
  Format format = Format::nd;           // of the storage
  Format original_format = Format::nd;  // what the view's axes mean
  Dims storage_shape;
  uint64_t id = 0;          // which of the caller's tensors it is, for a later change of address
  bool on_host = false;     // a by-name operator's constant input, or ATB's lengths
  bool infer_only = false;  // an output that stores nothing, and takes the shape and dtype assigned to it
  std::shared_ptr<const Tensor> value;  // for one that an author's executor made, and so has no address

  // Why no operator can take it. Making it still succeeds: a null would pass for an absent optional input.
  std::string defect;

  // For an output whose length on one axis depends on the data, and is known once the stream has run.
  std::shared_ptr<int64_t> found_length;
  int found_axis = 0;

  Dims current_shape() const {
    return found_length ? view.shape.with(found_axis, *found_length) : view.shape;
  }
};

}  // namespace foothill
