// The descriptors and buffers of by-name operators.
#include <memory>

#include "abi/descriptors.h"
#include "abi/guard.h"
#include "acl/acl_op.h"
#include "plan/private_formats.h"

using namespace foothill;
using namespace foothill::abi;

aclTensorDesc* aclCreateTensorDesc(aclDataType dataType, int numDims, const int64_t* dims, aclFormat format) {
  return guard_or<aclTensorDesc*>(nullptr, __func__, [&] {
    auto desc = std::make_unique<Object<aclTensorDesc>>();
    Descriptor& descriptor = desc->descriptor;
    defer_refusal(descriptor.defect, [&] {
      if (code_of(dataType) == ACL_DT_UNDEFINED) return;
      const Dims shape(caller_array(dims, numDims, "dims"));
      check_shape(shape);
      descriptor.view = View::dense(nullptr, shape, dtype_from_code(code_of(dataType)));
      descriptor.storage_shape = shape;
      descriptor.format = descriptor.original_format = format_from_code(code_of(format));
    });
    return desc.release();
  });
}

void aclDestroyTensorDesc(const aclTensorDesc* desc) {
  guard(__func__, [&] { destroy(desc); });
}

void aclSetTensorDescName(aclTensorDesc* desc, const char* name) {
  guard(__func__, [&] { live(desc, "desc").name = name == nullptr ? "" : name; });
}

const char* aclGetTensorDescName(aclTensorDesc* desc) {
  return guard_or<const char*>("", __func__, [&] { return live(desc, "desc").name.c_str(); });
}

aclError aclSetTensorFormat(aclTensorDesc* desc, aclFormat format) {
  return guard(__func__, [&] { live(desc, "desc").descriptor.format = format_from_code(code_of(format)); });
}

aclError aclSetTensorShape(aclTensorDesc* desc, int numDims, const int64_t* dims) {
  return guard(__func__, [&] {
    live(desc, "desc").descriptor.storage_shape = Dims(caller_array(dims, numDims, "dims"));
  });
}

aclError aclSetTensorPlaceMent(aclTensorDesc* desc, aclMemType placement) {
  return guard(__func__, [&] {
    const int code = code_of(placement);
    require(code >= ACL_MEMTYPE_DEVICE && code <= ACL_MEMTYPE_HOST_COMPILE_INDEPENDENT,
            "{} is not the number of a placement.", code);
    live(desc, "desc").descriptor.on_host = code != ACL_MEMTYPE_DEVICE;
  });
}

aclError aclSetTensorConst(aclTensorDesc* desc, void* dataBuffer, size_t length) {
  return guard(__func__, [&] {
    const std::span bytes = caller_array(static_cast<const std::byte*>(dataBuffer), length, "dataBuffer");
    live(desc, "desc").constant.emplace(bytes.begin(), bytes.end());
  });
}

aclDataType aclGetTensorDescType(const aclTensorDesc* desc) {
  return guard_or(ACL_DT_UNDEFINED, __func__,
                  [&] { return static_cast<aclDataType>(live(desc, "desc").descriptor.view.dtype); });
}

aclFormat aclGetTensorDescFormat(const aclTensorDesc* desc) {
  return guard_or(ACL_FORMAT_UNDEFINED, __func__,
                  [&] { return static_cast<aclFormat>(live(desc, "desc").descriptor.original_format); });
}

size_t aclGetTensorDescNumDims(const aclTensorDesc* desc) {
  return guard_or<size_t>(0, __func__, [&] { return live(desc, "desc").descriptor.view.rank(); });
}

aclError aclGetTensorDescDimV2(const aclTensorDesc* desc, size_t index, int64_t* dimSize) {
  return guard(__func__, [&] {
    const Dims& shape = live(desc, "desc").descriptor.view.shape;
    require(index < shape.size(), "index is {}, but the shape is {}.", index, shape);
    if (dimSize == nullptr) fail(Status::null_parameter, "dimSize is null.");
    *dimSize = shape[index];
  });
}

int64_t aclGetTensorDescDim(const aclTensorDesc* desc, size_t index) {
  int64_t size = -1;
  aclGetTensorDescDimV2(desc, index, &size);
  return size;
}

size_t aclDataTypeSize(aclDataType dataType) {
  return guard_or<size_t>(0, __func__, [&] { return bytes_of(dtype_from_code(code_of(dataType)), 1); });
}

size_t aclGetTensorDescElementCount(const aclTensorDesc* desc) {
  return guard_or<size_t>(0, __func__, [&] { return live(desc, "desc").descriptor.view.numel(); });
}

size_t aclGetTensorDescSize(const aclTensorDesc* desc) {
  return guard_or<size_t>(0, __func__, [&] {
    const Descriptor& descriptor = live(desc, "desc").descriptor;
    return descriptor.view.present() ? bytes_of(descriptor.view.dtype, stored_numel(descriptor, "desc")) : 0;
  });
}

aclDataBuffer* aclCreateDataBuffer(void* data, size_t size) {
  return guard_or<aclDataBuffer*>(nullptr, __func__,
                                  [&] { return new Object<aclDataBuffer>{{}, {}, data, size}; });
}

aclError aclDestroyDataBuffer(const aclDataBuffer* buffer) {
  return guard(__func__, [&] { destroy(buffer); });
}

aclError aclUpdateDataBuffer(aclDataBuffer* buffer, void* data, size_t size) {
  return guard(__func__, [&] {
    auto& target = live(buffer, "buffer");
    target.data = data;
    target.size = size;
  });
}

void* aclGetDataBufferAddr(const aclDataBuffer* buffer) {
  return guard_or<void*>(nullptr, __func__, [&] { return live(buffer, "buffer").data; });
}

size_t aclGetDataBufferSizeV2(const aclDataBuffer* buffer) {
  return guard_or<size_t>(0, __func__, [&] { return live(buffer, "buffer").size; });
}
