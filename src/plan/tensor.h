// A value in a plan: the caller's memory, a temporary or a literal, seen through a view.
#pragma once

#include <cstdint>

#include "base/scalar.h"
#include "base/view.h"
#include "device/launch.h"

namespace foothill {

class Plan;

// A default Tensor is an absent optional operand, and so is any view of one. Axes count from the front, or
// from the back if negative. Views record nothing, and refuse arguments that would leave the tensor.
class Tensor {
 public:
  Tensor() {}  // NOLINT(modernize-use-equals-default): a defaulted one would clear all of the shape's room

  bool present() const { return view_.present(); }
  Plan& plan() const;
  const View& view() const { return view_; }
  DType dtype() const { return view_.dtype; }
  const Dims& shape() const { return view_.shape; }
  int rank() const { return view_.rank(); }
  int64_t size(int64_t axis) const { return view_.shape[resolve(axis)]; }
  int64_t numel() const { return view_.numel(); }
  // Whether both are the very same elements in memory.
  bool is(const Tensor& other) const;

  // The same elements under another shape. This one copies if strides cannot express it, so write through
  // it only if the tensor is dense.
  Tensor as(const Dims& shape) const;

  Tensor permute(const Dims& order) const;
  Tensor transpose(int64_t a, int64_t b) const;
  Tensor move_axis(int64_t from, int64_t to) const;
  // `length` elements from `start`, each `step` after the last. A negative step walks backwards.
  Tensor narrow(int64_t axis, int64_t start, int64_t length, int64_t step = 1) const;
  Tensor select(int64_t axis, int64_t index) const;
  Tensor squeeze(int64_t axis) const;
  Tensor unsqueeze(int64_t axis) const;
  Tensor broadcast(const Dims& shape) const;
  // Any view within a dense tensor's elements.
  Tensor strided(const Dims& shape, const Dims& strides, int64_t offset) const;
  // The same bits as another dtype of the same width.
  Tensor reinterpret(DType dtype) const;

  // The position of `axis` counted from the front.
  int resolve(int64_t axis) const;

 private:
  friend class Plan;

  Tensor(Plan* plan, const View& view, Storage storage) : plan_(plan), view_(view), storage_(storage) {}
  bool is_literal() const { return is_literal_; }
  Operand operand(Access access = Access::read) const { return {view_, access, storage_}; }

  Plan* plan_ = nullptr;
  View view_;
  Storage storage_;
  bool is_literal_ = false;
  Scalar literal_;
};

}  // namespace foothill
