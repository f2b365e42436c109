// What stands behind the descriptor handles that aclnn operators take.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/scalar.h"
#include "foothill/executor.h"
#include "plan/descriptor.h"

struct aclFloatArray {};
struct aclBoolArray {};
struct aclScalarList {};

namespace foothill::opdev {

// Tells a live descriptor from a destroyed one, or from one of another type.
template <uint32_t kTag>
class Cookie {
 public:
  ~Cookie() { tag_ = 0; }
  // Its job is to look at memory that may have been freed.
  [[gnu::no_sanitize_address]] bool is_live() const { return tag_ == kTag; }

 private:
  volatile uint32_t tag_ = kTag;  // volatile keeps the destructor's store
};

// The object that a pointer to `Handle` points at.
template <class Handle>
struct Object;

template <>
struct Object<aclTensor> : aclTensor, Cookie<0xF0071E01> {
  mutable Descriptor descriptor;  // callers pass outputs as const too
};

template <>
struct Object<aclScalar> : aclScalar, Cookie<0xF0071E02> {
  Scalar value;
  std::string defect;
};

template <>
struct Object<aclIntArray> : aclIntArray, Cookie<0xF0071E03> {
  std::vector<int64_t> values;
};

template <>
struct Object<aclFloatArray> : aclFloatArray, Cookie<0xF0071E04> {
  std::vector<double> values;
};

template <>
struct Object<aclBoolArray> : aclBoolArray, Cookie<0xF0071E05> {
  std::vector<bool> values;
};

template <>
struct Object<aclTensorList> : aclTensorList, Cookie<0xF0071E06> {
  std::vector<const aclTensor*> values;
};

template <>
struct Object<aclScalarList> : aclScalarList, Cookie<0xF0071E07> {
  std::vector<const aclScalar*> values;
};

template <class Handle>
auto& live(Handle* handle, std::string_view name) {
  using Plain = Object<std::remove_const_t<Handle>>;
  if (handle == nullptr) fail(Status::null_parameter, "{} is null.", name);
  auto& object = *static_cast<std::conditional_t<std::is_const_v<Handle>, const Plain, Plain>*>(handle);
  require(object.is_live(), "{} is not a live descriptor of the right type.", name);
  return object;
}

inline const Scalar& value_of(const aclScalar* handle, std::string_view name) {
  const auto& scalar = live(handle, name);
  require(scalar.defect.empty(), "Scalar {} is malformed. {}", name, scalar.defect);
  return scalar.value;
}

}  // namespace foothill::opdev
