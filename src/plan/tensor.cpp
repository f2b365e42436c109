#include "plan/tensor.h"

#include <algorithm>

#include "base/error.h"
#include "plan/overlap.h"
#include "plan/plan.h"

namespace foothill {

Plan& Tensor::plan() const {
  check_invariant(present(), "An absent tensor was used.");
  return *plan_;
}

bool Tensor::is(const Tensor& other) const {
  return !is_literal_ && !other.is_literal_ && identical(operand(), other.operand());
}

int Tensor::resolve(int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "Axis {} is out of range for shape {}.", axis, shape());
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Tensor Tensor::as(const Dims& shape) const {
  if (!present()) return {};
  check_shape(shape);
  require(shape.product() == numel(), "Shape {} cannot be seen as {}.", this->shape(), shape);
  const std::optional<View> view = view_.reshaped(shape);
  if (!view) return plan().copy(*this).as(shape);
  Tensor result = *this;
  result.view_ = *view;
  return result;
}

Tensor Tensor::permute(const Dims& order) const {
  if (!present()) return {};
  Dims axes;
  for (const int64_t axis : order) axes.push_back(resolve(axis));
  require(std::ranges::is_permutation(axes, Dims::range(0, rank())),
          "{} is not an order of the axes of shape {}.", order, shape());
  Tensor result = *this;
  result.view_ = view_.permuted(axes);
  return result;
}

Tensor Tensor::transpose(int64_t a, int64_t b) const {
  if (!present()) return {};
  Tensor result = *this;
  std::swap(result.view_.shape[resolve(a)], result.view_.shape[resolve(b)]);
  std::swap(result.view_.strides[resolve(a)], result.view_.strides[resolve(b)]);
  return result;
}

Tensor Tensor::move_axis(int64_t from, int64_t to) const {
  if (!present()) return {};
  Dims order = Dims::range(0, rank());
  order.erase(resolve(from));
  order.insert(resolve(to), resolve(from));
  return permute(order);
}

Tensor Tensor::narrow(int64_t axis, int64_t start, int64_t length, int64_t step) const {
  if (!present()) return {};
  const int at = resolve(axis);
  const auto inside = [&](int64_t index) { return index >= 0 && index < shape()[at]; };
  const bool fits = length == 0 || (length > 0 && step != 0 && inside(start) &&
                                    inside(checked_add(start, checked_mul(length - 1, step))));
  require(fits, "{} elements from {} in steps of {} do not fit axis {} of shape {}.", length, start, step,
          axis, shape());
  Tensor result = *this;
  result.view_.shape[at] = length;
  if (length > 0) result.view_.offset += start * view_.strides[at];
  if (length > 1) result.view_.strides[at] *= step;
  return result;
}

Tensor Tensor::select(int64_t axis, int64_t index) const { return narrow(axis, index, 1).squeeze(axis); }

Tensor Tensor::squeeze(int64_t axis) const {
  if (!present()) return {};
  require(size(axis) == 1, "Axis {} of shape {} is not of length 1.", axis, shape());
  Tensor result = *this;
  result.view_.shape.erase(resolve(axis));
  result.view_.strides.erase(resolve(axis));
  return result;
}

Tensor Tensor::unsqueeze(int64_t axis) const {
  if (!present()) return {};
  require(axis >= -rank() - 1 && axis <= rank(), "Shape {} cannot take a new axis at {}.", shape(), axis);
  const int64_t at = axis < 0 ? axis + rank() + 1 : axis;
  Tensor result = *this;
  result.view_.shape.insert(at, 1);
  result.view_.strides.insert(at, 1);
  return result;
}

Tensor Tensor::broadcast(const Dims& shape) const {
  if (!present() || shape == this->shape()) return *this;
  check_shape(shape);
  Tensor result = *this;
  result.view_.shape = shape;
  result.view_.strides = Dims::filled(shape.size(), 0);
  const int added = shape.size() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t length = view_.shape[axis];
    require(added >= 0 && (length == 1 || length == shape[added + axis]),
            "Shape {} does not broadcast to {}.", this->shape(), shape);
    if (length != 1) result.view_.strides[added + axis] = view_.strides[axis];
  }
  return result;
}

Tensor Tensor::strided(const Dims& shape, const Dims& strides, int64_t offset) const {
  if (!present()) return {};
  require(shape.size() == strides.size(), "Shape {} and strides {} differ in length.", shape, strides);
  const View window{
      .base = nullptr, .offset = offset, .shape = shape, .strides = strides, .dtype = DType::u8};
  check_view(window);
  const ByteRange reach = window.extent();
  require(reach.begin <= reach.end && reach.end <= static_cast<uint64_t>(numel()),
          "Shape {} with strides {} and offset {} leaves a tensor of {} elements.", shape, strides, offset,
          numel());
  Tensor result = view_.is_dense() ? *this : plan().copy(*this);
  result.view_.offset += offset;
  result.view_.shape = shape;
  result.view_.strides = strides;
  return result;
}

Tensor Tensor::reinterpret(DType dtype) const {
  if (!present()) return {};
  require(bits_of(dtype) == bits_of(this->dtype()), "{} cannot be seen as {}.", this->dtype(), dtype);
  Tensor result = is_literal() ? plan().copy(*this) : *this;
  result.view_.dtype = dtype;
  return result;
}

}  // namespace foothill
