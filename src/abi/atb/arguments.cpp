#include "abi/atb/arguments.h"

#include <algorithm>

#include "abi/descriptors.h"
#include "plan/private_formats.h"
#include "runtime/memory/registration.h"

namespace foothill::abi {
namespace {

using ops::Parameter;
using ops::SavedArguments;
using Role = Parameter::Role;

// ATB's callers cut caches, masks and weights into blocks themselves, as [batch, pieces, rows, C0], and then
// label them FRACTAL_NZ, which moves no byte. Such a tensor is read as it lies.
void recognize_blocks(Descriptor& descriptor, std::string_view name) {
  const View& view = descriptor.view;
  if (descriptor.format != Format::fractal_nz || view.rank() != 4 || view.numel() == 0) return;
  const Dims stored = storage_shape_of(descriptor, name);
  if (stored.product() == view.numel() && stored.back() == view.shape.back()) {
    descriptor.storage_shape = view.shape;
  }
}

void copy_from_host(Descriptor& descriptor, const Parameter& parameter, SavedArguments& saved) {
  View& view = descriptor.view;
  require(parameter.kind == Parameter::Kind::host_tensor,
          "Tensor {} must be on the device, but is on the host, or freed.", parameter.name);
  require(view.dtype == DType::i32, "Tensor {} has dtype {}, but must have DT_INT32.", parameter.name,
          view.dtype);
  require(view.is_dense(), "Tensor {} is on the host, and must be contiguous.", parameter.name);
  const std::span values =
      caller_array(reinterpret_cast<const int32_t*>(view.base) + view.offset, view.numel(), parameter.name);
  const std::span bytes = std::as_bytes(values);
  view = View::dense(saved.host_data.emplace_back(bytes.begin(), bytes.end()).data(), view.shape, view.dtype);
}

void finish(const ops::Operator& op, SavedArguments& saved) {
  for (size_t position = 0; position < op.parameters.size(); ++position) {
    for (Descriptor& descriptor : saved.tensors_of(position)) {
      descriptor.id = position + 1;
      if (!descriptor.defect.empty()) continue;
      if (descriptor.on_host) copy_from_host(descriptor, op.parameters[position], saved);
      recognize_blocks(descriptor, op.parameters[position].name);
    }
  }
}

Descriptor descriptor_of(const atb::Tensor& tensor) {
  Descriptor descriptor{.on_host = tensor.device_data == nullptr && tensor.host_data != nullptr};
  defer_refusal(descriptor.defect, [&] {
    descriptor.view = view_of(tensor.desc, descriptor.on_host ? tensor.host_data : tensor.device_data);
    descriptor.format = format_from_code(tensor.desc.format);
  });
  descriptor.on_host &= descriptor.view.numel() > 0;
  return descriptor;
}

bool is_in_pack(const OperationParams& params, const Parameter& parameter) {
  return parameter.role != Role::attribute && std::ranges::count(params.omitted, parameter.name) == 0;
}

template <class Holds>
void check_counts(const OperationParams& params, const atb::VariantPack& pack, Holds holds) {
  for (const Role role : {Role::input, Role::output}) {
    const size_t given = (role == Role::input ? pack.inputs : pack.outputs).size;
    const size_t needed = tensors_in_pack(params, role);
    require(holds(given, needed), "There are {} {} tensors, but these parameters call for {}.", given,
            role == Role::input ? "input" : "output", needed);
  }
}

const atb::Tensor* first_of(const atb::SVector<atb::Tensor>& list) {
  return list.heap_items != nullptr ? list.heap_items : list.inline_items.data();
}

}  // namespace

View view_of(const atb::TensorDesc& desc, void* data) {
  require(desc.rank <= desc.shape.size(), "It has {} axes, but the most is {}.", desc.rank,
          desc.shape.size());
  const Dims shape(std::span(desc.shape.data(), desc.rank));
  check_shape(shape);
  return View::dense(static_cast<std::byte*>(data), shape, dtype_from_code(desc.dtype));
}

size_t tensors_in_pack(const OperationParams& params, Role role) {
  return std::ranges::count_if(params.op->parameters, [&](const Parameter& parameter) {
    return parameter.role == role && is_in_pack(params, parameter);
  });
}

SavedArguments save_pack(const OperationParams& params, const atb::VariantPack& pack) {
  check_counts(params, pack, std::greater_equal());
  SavedArguments saved;
  const RawArgument* value = params.values.data();
  const atb::Tensor* input = first_of(pack.inputs);
  const atb::Tensor* output = first_of(pack.outputs);
  for (const Parameter& parameter : params.op->parameters) {
    SavedArguments::Value& held = saved.values.emplace_back();
    if (parameter.kind == Parameter::Kind::integer) held = value++->integer;
    if (parameter.kind == Parameter::Kind::real) held = value++->real;
    if (!is_in_pack(params, parameter)) continue;
    const atb::Tensor& tensor = parameter.role == Role::input ? *input++ : *output++;
    if (tensor.desc.dtype == static_cast<int>(DType::undefined)) {
      if (!parameter.optional) fail(Status::null_parameter, "{} is null.", parameter.name);
      continue;
    }
    held = SavedArguments::Tensors{saved.tensors.size(), 1};
    saved.tensors.push_back(descriptor_of(tensor));
  }
  finish(*params.op, saved);
  return saved;
}

void refuse_surplus(const OperationParams& params, const atb::VariantPack& pack) {
  check_counts(params, pack, std::equal_to());
}

SavedArguments save_function_arguments(const ops::Operator& op, const RawArgument* raw) {
  SavedArguments saved = save_arguments(op, raw);
  for (Descriptor& descriptor : saved.tensors) {
    View& view = descriptor.view;
    if (!descriptor.defect.empty()) continue;
    // No storage shape comes with it, so the stride of an axis of length 1 would mislead a private format.
    if (view.is_dense()) view.strides = dense_strides(view.shape);
    if (view.base == nullptr || view.numel() == 0) continue;
    // An aclTensor does not say where it lies, so the allocation map does.
    descriptor.on_host = !runtime::device_block_at(reinterpret_cast<uintptr_t>(view.base));
  }
  finish(op, saved);
  return saved;
}

bool differ_only_in_addresses(const SavedArguments& a, const SavedArguments& b) {
  const auto alike = [](const Descriptor& x, const Descriptor& y) {
    return x.id == y.id && x.defect == y.defect && x.on_host == y.on_host && x.format == y.format &&
           x.view.dtype == y.view.dtype && x.view.shape == y.view.shape;
  };
  return a.host_data == b.host_data && std::ranges::equal(a.tensors, b.tensors, alike);
}

}  // namespace foothill::abi
