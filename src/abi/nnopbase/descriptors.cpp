// Making and destroying the arguments of aclnn operators.
#include "abi/descriptors.h"

#include <algorithm>
#include <memory>

#include <atomic>
#include "abi/guard.h"
#include "aclnn/acl_meta.h"

using namespace foothill;
using namespace foothill::abi;

namespace {

template <class Handle, class Fill>
Handle* create(std::string_view call, const Fill& fill) {
  return guard_or<Handle*>(nullptr, call, [&] {
    auto handle = std::make_unique_for_overwrite<Object<Handle>>();
    fill(*handle);
    return handle.release();
  });
}

template <class Handle, class T>
Handle* create_array(std::string_view call, const T* values, uint64_t size) {
  return create<Handle>(call, [&](Object<Handle>& array) {
    const std::span given = caller_array(values, size, "values");
    array.values.assign(given.begin(), given.end());
  });
}

template <class Handle>
aclnnStatus destroy_one(std::string_view call, const Handle* handle) {
  return guard(call, [&] { destroy(handle); });
}

template <class Handle>
aclnnStatus destroy_list(std::string_view call, const Handle* list) {
  return guard(call, [&] {
    if (list == nullptr) return;
    auto elements = live(list, "list").values;
    destroy(list);
    // A list may name one descriptor twice.
    std::ranges::sort(elements);
    elements.erase(std::ranges::unique(elements).begin(), elements.end());
    for (const auto* element : elements) destroy(element);
  });
}

}  // namespace

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* data) {
  return create<aclTensor>(__func__, [&](Object<aclTensor>& tensor) {
    static std::atomic<uint64_t> last_id = 0;
    Descriptor& descriptor = tensor.descriptor;
    descriptor.id = ++last_id;
    defer_refusal(descriptor.defect, [&] {
      View& view = descriptor.view;
      view.base = static_cast<std::byte*>(data);
      view.offset = offset;
      view.dtype = dtype_from_code(code_of(dataType));
      view.shape = Dims(caller_array(viewDims, viewDimsNum, "viewDims"));
      check_shape(view.shape);
      view.strides = strides == nullptr ? dense_strides(view.shape) : Dims(std::span(strides, viewDimsNum));
      check_view(view);
      if (view.numel() == 0) view.offset = 0;  // no allocation bounds it, and kernels add it to the base
      descriptor.format = format_from_code(code_of(format));
      if (!is_private(descriptor.format)) descriptor.original_format = descriptor.format;
      if (storageDims != nullptr) descriptor.storage_shape = Dims(std::span(storageDims, storageDimsNum));
    });
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return create<aclScalar>(__func__, [&](Object<aclScalar>& scalar) {
    defer_refusal(scalar.defect, [&] {
      require(value != nullptr, "Its value pointer is null.");
      scalar.value = Scalar::read(value, dtype_from_code(code_of(dataType)));
    });
  });
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t size) {
  return create_array<aclIntArray>(__func__, values, size);
}

aclFloatArray* aclCreateFloatArray(const float* values, uint64_t size) {
  return create_array<aclFloatArray>(__func__, values, size);
}

aclBoolArray* aclCreateBoolArray(const bool* values, uint64_t size) {
  return create_array<aclBoolArray>(__func__, values, size);
}

aclTensorList* aclCreateTensorList(const aclTensor* const* values, uint64_t size) {
  return create_array<aclTensorList>(__func__, values, size);
}

aclScalarList* aclCreateScalarList(const aclScalar* const* values, uint64_t size) {
  return create_array<aclScalarList>(__func__, values, size);
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return destroy_one(__func__, tensor); }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return destroy_one(__func__, scalar); }
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return destroy_one(__func__, array); }
aclnnStatus aclDestroyFloatArray(const aclFloatArray* array) { return destroy_one(__func__, array); }
aclnnStatus aclDestroyBoolArray(const aclBoolArray* array) { return destroy_one(__func__, array); }
aclnnStatus aclDestroyTensorList(const aclTensorList* list) { return destroy_list(__func__, list); }
aclnnStatus aclDestroyScalarList(const aclScalarList* list) { return destroy_list(__func__, list); }

aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** viewDims, uint64_t* viewDimsNum) {
  return guard(__func__, [&] {
    const Dims shape = live(tensor, "tensor").descriptor.current_shape();
    if (viewDims == nullptr || viewDimsNum == nullptr) {
      fail(Status::null_parameter, "A result pointer is null.");
    }
    *viewDims = new int64_t[shape.size()];
    std::ranges::copy(shape, *viewDims);
    *viewDimsNum = shape.size();
  });
}

aclnnStatus aclGetRawTensorAddr(const aclTensor* tensor, void** addr) {
  return guard(__func__, [&] {
    if (addr == nullptr) fail(Status::null_parameter, "addr is null.");
    *addr = live(tensor, "tensor").descriptor.view.base;
  });
}

aclnnStatus aclSetRawTensorAddr(aclTensor* tensor, void* addr) {
  return guard(__func__,
               [&] { live(tensor, "tensor").descriptor.view.base = static_cast<std::byte*>(addr); });
}
