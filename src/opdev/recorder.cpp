#include "opdev/recorder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/log.h"
#include "device/observer.h"
#include "ops/core/registry.h"
#include "prim/elementwise.h"

namespace foothill::opdev {
namespace {

using authoring::Argument;
using Role = authoring::Group::Role;

constexpr std::string_view kUnshaped = "Its shape is not known, as no INFER_SHAPE has set it.";

ops::Attribute attribute_from(const Argument& argument) {
  const auto convert = []<class T>(const T& value) -> ops::Attribute {
    if constexpr (std::is_same_v<T, const aclIntArray*> || std::is_same_v<T, const aclFloatArray*>) {
      return live(value, "An attribute").values;
    } else if constexpr (std::is_same_v<T, const aclScalar*>) {
      const Scalar& number = value_of(value, "attribute");
      return category(number.dtype()) < 2 ? ops::Attribute(number.integer()) : ops::Attribute(number.real());
    } else if constexpr (std::is_same_v<T, op::DataType>) {
      return dtype_from_code(value);
    } else if constexpr (std::is_pointer_v<T>) {
      refuse("A tensor cannot be an attribute.");
    } else {
      return value;
    }
  };
  return std::visit(convert, argument);
}

// The groups of a macro's arguments, as a by-name call.
class Call {
 public:
  Call(std::string_view name, std::span<const authoring::Group> groups) {
    std::vector<std::string> names = ops::attribute_names(name);
    for (const authoring::Group& group : groups) {
      if (group.role == Role::attribute_names && !group.arguments.empty()) names.clear();
      for (const Argument& argument : group.arguments) {
        if (group.role == Role::attribute_names) names.push_back(std::get<std::string>(argument));
        if (group.role == Role::attributes) attributes_.emplace_back("", attribute_from(argument));
        if (group.role == Role::inputs) add_tensors(inputs_, argument);
        if (group.role == Role::outputs) add_tensors(outputs_, argument);
      }
    }
    for (size_t index = 0; index < attributes_.size(); ++index) {
      attributes_[index].first = index < names.size() ? names[index] : text("number {}", index);
    }
  }

  operator ops::NamedCall() const { return {inputs_, outputs_, attributes_, nullptr}; }
  std::span<Descriptor* const> outputs() const { return outputs_; }

 private:
  static void add_tensors(std::vector<Descriptor*>& to, const Argument& argument) {
    if (const auto* list = std::get_if<const aclTensorList*>(&argument)) {
      for (const aclTensor* element : live(*list, "A tensor list").values) add_tensors(to, element);
      return;
    }
    require(std::holds_alternative<const aclTensor*>(argument), "OP_INPUT and OP_OUTPUT take only tensors.");
    const aclTensor* tensor = std::get<const aclTensor*>(argument);
    to.push_back(tensor == nullptr ? nullptr : &live(tensor, "A tensor").descriptor);
  }

  std::vector<Descriptor*> inputs_;
  std::vector<Descriptor*> outputs_;
  ops::Attributes attributes_;
};

template <class T>
void append(std::byte*& to, T value) {
  std::memcpy(to, &value, sizeof value);
  to += sizeof value;
}

}  // namespace

Recorder::Recorder(std::string_view function)
    : executable_{.compute = {.operator_name = ops::intern(function)}, .call = observed_call(function)},
      plan_(executable_) {
  if (executable_.call) notify(&Observer::entered, *executable_.call);
}

void Recorder::attempt(FunctionRef<void()> step) {
  if (failure_) std::rethrow_exception(failure_);
  const CallScope scope(executable_.call.get());
  try {
    require(!finished_, "Nothing can be recorded after GetWorkspaceSize.");
    step();
    plan_.commit();
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

ops::In Recorder::input(const aclTensor* tensor, const char* name) {
  return {{name}, plan_, live(tensor, name).descriptor};
}

ops::Out Recorder::output(const aclTensor* tensor, const char* name) {
  Descriptor& descriptor = live(tensor, name).descriptor;
  require(!descriptor.on_host, "Tensor {} is a constant, and cannot be written.", name);
  return {{name}, plan_, descriptor};
}

aclTensor* Recorder::hand_out(const Tensor& value, Format original_format) {
  Object<aclTensor>& tensor = tensors_.emplace_back();
  tensor.descriptor = {.view = value.view(),
                       .format = original_format,
                       .original_format = original_format,
                       .storage_shape = value.shape(),
                       .value = std::make_shared<Tensor>(value)};
  return &tensor;
}

aclTensor* Recorder::allocate(const Dims* shape, DType dtype, Format storage_format, Format original_format) {
  Object<aclTensor>& tensor = tensors_.emplace_back();
  tensor.descriptor = {.view = {.dtype = dtype},
                       .format = storage_format,
                       .original_format = original_format,
                       .defect = std::string(kUnshaped)};
  if (shape != nullptr) give_shape(tensor.descriptor, *shape);
  return &tensor;
}

void Recorder::give_shape(Descriptor& descriptor, const Dims& shape) {
  descriptor.value = std::make_shared<Tensor>(plan_.empty(shape, descriptor.view.dtype));
  descriptor.view = descriptor.value->view();
  descriptor.storage_shape = shape;
  descriptor.defect.clear();
}

aclIntArray* Recorder::allocate_array(std::span<const int64_t> values) {
  Object<aclIntArray>& array = arrays_.emplace_back();
  array.values.assign(values.begin(), values.end());
  return &array;
}

aclTensor* Recorder::constant(std::span<const Scalar> values, DType dtype) {
  // Lists that say how to compute have one of these dtypes, and stay readable. Others are cast by the plan.
  const DType held = (kIndices | kF32).has(dtype) ? dtype : category(dtype) < 2 ? DType::i64 : DType::f64;
  auto* const first = reinterpret_cast<std::byte*>(constants_.emplace_back(values.size() + 1).data());
  std::byte* next = first;
  for (const Scalar& value : values) {
    require(value.fits(dtype) && value.imag() == 0, "{} cannot be converted to {} without loss.", value,
            dtype);
    if (held == DType::i32) append(next, static_cast<int32_t>(value.integer()));
    if (held == DType::i64) append(next, value.integer());
    if (held == DType::f32) append(next, static_cast<float>(value.real()));
    if (held == DType::f64) append(next, value.real());
  }
  const Dims shape{static_cast<int64_t>(values.size())};
  if (held != dtype) return hand_out(cast(plan_.constant(first, shape, held), dtype));
  Object<aclTensor>& tensor = tensors_.emplace_back();
  tensor.descriptor = {.view = View::dense(first, shape, dtype), .storage_shape = shape, .on_host = true};
  return &tensor;
}

void Recorder::infer_shapes(std::string_view name, std::span<const authoring::Group> groups) {
  const Call call(name, groups);
  const std::vector<ops::TensorType> types = ops::infer(name, call);
  for (size_t index = 0; index < types.size(); ++index) {
    Descriptor* output = call.outputs()[index];
    if (output == nullptr) continue;
    const bool has_shape = output->defect != kUnshaped;
    if (has_shape && output->view.shape == types[index].shape) continue;
    if (has_shape && !output->value) {
      fail(Status::shape_inference_failed, "Output {} of {} has shape {}, but its inferred shape is {}.",
           index, name, output->view.shape, types[index].shape);
    }
    give_shape(*output, types[index].shape);
  }
}

void Recorder::launch(std::string_view name, std::span<const authoring::Group> groups) {
  log_line(LogLevel::debug, "launch {}", name);
  ops::lower(name, Call(name, groups), plan_);
}

int64_t Recorder::workspace_bytes() {
  if (failure_ || !finished_) attempt([&] { plan_.finish(); });
  if (!std::exchange(finished_, true) && executable_.call) {
    notify(&Observer::left, *executable_.call, Status::ok);
  }
  return executable_.workspace.bytes;
}

Executable Recorder::release() {
  workspace_bytes();
  return std::move(executable_);
}

}  // namespace foothill::opdev
