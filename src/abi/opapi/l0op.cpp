// The building blocks, each a few lines over the same primitives as the built-in operators.
#include "foothill/l0op.h"

#include <algorithm>

#include "abi/recording.h"
#include "opdev/types.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/index/scatter_update.h"
#include "ops/shape/slice.h"
#include "prim/reduce/reduce.h"

using namespace foothill;
using abi::record;
using opdev::Recorder;
using ops::In;
using ops::Ints;

namespace {

Ints list(const aclIntArray* array, const char* name) { return {{name}, opdev::live(array, name).values}; }

// A block whose result is a function of one tensor.
const aclTensor* derive(std::string_view call, const aclTensor* x, aclOpExecutor* executor,
                        FunctionRef<Tensor(const In&)> function) {
  return record(call, executor, [&](Recorder& recorder) {
    const In input = recorder.input(x, "x");
    const Tensor result = function(input);
    return recorder.hand_out(
        result, result.rank() == input.rank() ? input.descriptor()->original_format : Format::nd);
  });
}

// A result of its own, which a later change of the input does not reach.
Tensor copied(const Tensor& view) { return view.plan().copy(view); }

Tensor reshaped(const In& x, Dims shape) {
  if (int64_t* open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    check_shape(shape);
    require(shape.product() > 0, "The length given as -1 could be any, as the other lengths hold nothing.");
    *open = x.numel() / shape.product();
  }
  return x.as(shape);
}

Tensor squeezed(Tensor x, const Ints& axes) {
  const Dims sorted = axes.empty() ? prim::all_axes(x) : axes.axes_of(x);
  for (int index = sorted.size() - 1; index >= 0; --index) {
    if (x.size(sorted[index]) == 1) x = x.squeeze(sorted[index]);
  }
  return x;
}

Tensor unsqueezed(Tensor x, const Ints& axes) {
  const Tensor of_final_rank = x.plan().full(Dims::filled(x.rank() + axes.dims().size(), 1), 0, x.dtype());
  for (const int64_t axis : axes.axes_of(of_final_rank)) x = x.unsqueeze(axis);
  return x;
}

const aclTensor* combine(std::string_view call, Function function, const aclTensor* a, const aclTensor* b,
                         aclOpExecutor* executor) {
  return record(call, executor, [&](Recorder& recorder) {
    const In left = recorder.input(a, "a");
    const In right = recorder.input(b, "b");
    const DType natural = result_type(left, right);
    return recorder.hand_out(
        cast(map(function, left, right), function == Function::div ? ops::floating(natural) : natural));
  });
}

const aclTensor* reduce(std::string_view call, Tensor (*function)(const Tensor&, const Dims&, bool),
                        const aclTensor* x, const aclIntArray* axes, bool keep_dims,
                        aclOpExecutor* executor) {
  return derive(call, x, executor, [&](const In& input) {
    const Ints given = list(axes, "axes");
    return cast(function(input, given.empty() ? prim::all_axes(input) : given.axes_of(input), keep_dims),
                input.dtype());
  });
}

}  // namespace

namespace l0op {

const aclTensor* Contiguous(const aclTensor* x, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [](const In& input) { return input.view().is_dense() ? Tensor(input) : copied(input); });
}

const aclTensor* ViewCopy(const aclTensor* from, const aclTensor* to, aclOpExecutor* executor) {
  return record(__func__, executor, [&](Recorder& recorder) {
    const In source = recorder.input(from, "from");
    const ops::Out target = recorder.output(to, "to");
    target.expect_dtype_of(source);
    target.expect_numel(source.numel());
    target = source.as(target.shape());
    return to;
  });
}

const aclTensor* Cast(const aclTensor* x, op::DataType dtype, aclOpExecutor* executor) {
  return derive(__func__, x, executor, [&](const In& input) { return cast(input, dtype_from_code(dtype)); });
}

const aclTensor* Transpose(const aclTensor* x, const aclIntArray* order, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [&](const In& input) { return copied(input.permute(list(order, "order").dims())); });
}

const aclTensor* Reshape(const aclTensor* x, const aclIntArray* shape, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [&](const In& input) { return reshaped(input, list(shape, "shape").dims()); });
}

const aclTensor* Reshape(const aclTensor* x, const op::Shape& shape, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [&](const In& input) { return reshaped(input, opdev::to_dims(shape)); });
}

const aclTensor* BroadcastTo(const aclTensor* x, const aclIntArray* shape, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [&](const In& input) { return copied(input.broadcast(list(shape, "shape").dims())); });
}

const aclTensor* Squeeze(const aclTensor* x, const aclIntArray* axes, aclOpExecutor* executor) {
  return derive(__func__, x, executor, [&](const In& input) { return squeezed(input, list(axes, "axes")); });
}

const aclTensor* Squeeze(const aclTensor* x, int64_t axis, aclOpExecutor* executor) {
  return derive(__func__, x, executor, [&](const In& input) { return squeezed(input, {{"axis"}, {axis}}); });
}

const aclTensor* Unsqueeze(const aclTensor* x, const aclIntArray* axes, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [&](const In& input) { return unsqueezed(input, list(axes, "axes")); });
}

const aclTensor* Unsqueeze(const aclTensor* x, int64_t axis, aclOpExecutor* executor) {
  return derive(__func__, x, executor, [&](const In& input) { return input.unsqueeze(axis); });
}

const aclTensor* Slice(const aclTensor* x, const aclIntArray* offsets, const aclIntArray* size,
                       aclOpExecutor* executor) {
  return derive(__func__, x, executor, [&](const In& input) {
    const ops::Window window =
        ops::window_in(input.shape(), list(offsets, "offsets").dims(), list(size, "size").dims());
    return copied(ops::slice(input, window));
  });
}

const aclTensor* Slice(const aclTensor* x, const aclTensor* y, const aclTensor* offsets,
                       const aclTensor* size, aclOpExecutor* executor) {
  using Role = authoring::Group::Role;
  const std::initializer_list<authoring::Group> groups = {authoring::group<Role::inputs>(x, offsets, size),
                                                          authoring::group<Role::outputs>(y)};
  return authoring::launch(executor, "Slice", groups) == ACLNN_SUCCESS ? y : nullptr;
}

const aclTensor* Scatter(const aclTensor* data, const aclTensor* indices, const aclTensor* updates,
                         int64_t axis, aclOpExecutor* executor) {
  return record(__func__, executor, [&](Recorder& recorder) {
    const ops::Out target = recorder.output(data, "data");
    const In rows = recorder.input(indices, "indices");
    ops::scatter_update(target, rows, recorder.input(updates, "updates"), {{"axis"}, axis}, target);
    return data;
  });
}

const aclTensor* Add(const aclTensor* a, const aclTensor* b, aclOpExecutor* executor) {
  return combine(__func__, Function::add, a, b, executor);
}

const aclTensor* Sub(const aclTensor* a, const aclTensor* b, aclOpExecutor* executor) {
  return combine(__func__, Function::sub, a, b, executor);
}

const aclTensor* Mul(const aclTensor* a, const aclTensor* b, aclOpExecutor* executor) {
  return combine(__func__, Function::mul, a, b, executor);
}

const aclTensor* Div(const aclTensor* a, const aclTensor* b, aclOpExecutor* executor) {
  return combine(__func__, Function::div, a, b, executor);
}

const aclTensor* Maximum(const aclTensor* a, const aclTensor* b, aclOpExecutor* executor) {
  return combine(__func__, Function::maximum, a, b, executor);
}

const aclTensor* Minimum(const aclTensor* a, const aclTensor* b, aclOpExecutor* executor) {
  return combine(__func__, Function::minimum, a, b, executor);
}

const aclTensor* Neg(const aclTensor* x, aclOpExecutor* executor) {
  return derive(__func__, x, executor, [](const In& input) { return cast(-input, input.dtype()); });
}

const aclTensor* Abs(const aclTensor* x, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [](const In& input) { return cast(abs(input), real_of(input.dtype())); });
}

const aclTensor* Sqrt(const aclTensor* x, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [](const In& input) { return cast(sqrt(input), ops::floating(input.dtype())); });
}

const aclTensor* Exp(const aclTensor* x, aclOpExecutor* executor) {
  return derive(__func__, x, executor,
                [](const In& input) { return cast(exp(input), ops::floating(input.dtype())); });
}

const aclTensor* ReduceSum(const aclTensor* x, const aclIntArray* axes, bool keepDims,
                           aclOpExecutor* executor) {
  return reduce(__func__, prim::sum, x, axes, keepDims, executor);
}

const aclTensor* ReduceMean(const aclTensor* x, const aclIntArray* axes, bool keepDims,
                            aclOpExecutor* executor) {
  return reduce(__func__, prim::mean, x, axes, keepDims, executor);
}

const aclTensor* ReduceMax(const aclTensor* x, const aclIntArray* axes, bool keepDims,
                           aclOpExecutor* executor) {
  return reduce(__func__, prim::max, x, axes, keepDims, executor);
}

const aclTensor* ReduceMin(const aclTensor* x, const aclIntArray* axes, bool keepDims,
                           aclOpExecutor* executor) {
  return reduce(__func__, prim::min, x, axes, keepDims, executor);
}

}  // namespace l0op
