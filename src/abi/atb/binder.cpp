#include "abi/atb/binder.h"

#include <algorithm>

#include "abi/descriptors.h"
#include "plan/private_formats.h"
#include "runtime/memory/allocations.h"

namespace foothill::abi {
namespace {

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

bool is_in_device_memory(const View& view) {
  const auto block = runtime::allocations().find(view.extent());
  return block && block->kind != MemoryKind::pinned;
}

}  // namespace

View view_of(const atb::TensorDesc& desc, void* data) {
  require(desc.rank <= desc.shape.size(), "It has {} axes, but the most is {}.", desc.rank,
          desc.shape.size());
  const Dims shape(std::span(desc.shape.data(), desc.rank));
  check_shape(shape);
  return View::dense(static_cast<std::byte*>(data), shape, dtype_from_code(desc.dtype));
}

Given::Given(const char* parameter, const atb::Tensor& tensor) : name(parameter) {
  if (tensor.desc.dtype == static_cast<int>(DType::undefined)) return;
  descriptor.on_host = tensor.device_data == nullptr && tensor.host_data != nullptr;
  defer_refusal(descriptor.defect, [&] {
    descriptor.view = view_of(tensor.desc, descriptor.on_host ? tensor.host_data : tensor.device_data);
    descriptor.format = format_from_code(tensor.desc.format);
  });
}

Given::Given(const char* parameter, const aclTensor* tensor) : name(parameter) {
  if (tensor == nullptr) return;
  descriptor = live(tensor, name).descriptor;
  if (!descriptor.defect.empty()) return;
  View& view = descriptor.view;
  // No storage shape comes with it, so the stride of an axis of length 1 would mislead a private format.
  if (view.is_dense()) view.strides = dense_strides(view.shape);
  descriptor.on_host = view.base != nullptr && view.numel() > 0 && !is_in_device_memory(view);
}

Descriptor* Binder::find(std::string_view name) {
  const auto found = std::ranges::find_if(tensors_, [&](const Given& given) { return given.name == name; });
  if (found == tensors_.end()) return nullptr;
  Descriptor& descriptor = found->descriptor;
  require(descriptor.defect.empty(), "Tensor {} is malformed. {}", name, descriptor.defect);
  return descriptor.view.present() ? &descriptor : nullptr;
}

Descriptor& Binder::at(std::string_view name) {
  Descriptor* descriptor = find(name);
  if (descriptor == nullptr) fail(Status::null_parameter, "{} is null.", name);
  return *descriptor;
}

template <class T>
T Binder::bind(const char* name) {
  Descriptor& descriptor = at(name);
  require(!descriptor.on_host, "Tensor {} must be on the device, but is on the host, or freed.", name);
  recognize_blocks(descriptor, name);
  T tensor({name}, plan_, descriptor);
  tensor.allow(kAllDTypes, {source_for_lack_of(tensor.dtype())});
  return tensor;
}

template ops::In Binder::bind(const char*);
template ops::Out Binder::bind(const char*);

bool Binder::is_on_host(const char* name) {
  const Descriptor& descriptor = at(name);
  return descriptor.on_host || descriptor.view.numel() == 0;
}

ops::Ints Binder::on_host(const char* name, int row) {
  const View& view = at(name).view;
  require(is_on_host(name), "Tensor {} must be on the host, but is on the device.", name);
  require(view.dtype == DType::i32, "Tensor {} has dtype {}, but must have DT_INT32.", name, view.dtype);
  const bool has_rows = view.rank() == 2 && view.shape[0] == 2;
  require((view.rank() == 1 || has_rows) && view.is_dense(),
          "Tensor {} has shape {}, but must hold a length for each sequence.", name, view.shape);
  const int64_t count = view.shape.back();
  const auto* first =
      reinterpret_cast<const int32_t*>(view.base) + view.offset + (has_rows ? row * count : 0);
  const std::span values = caller_array(first, count, name);
  return {{name}, {values.begin(), values.end()}};
}

}  // namespace foothill::abi
