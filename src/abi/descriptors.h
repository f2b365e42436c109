// Callers' descriptors and arrays, and what stands behind the handles of by-name operators.
#pragma once

#include <string>
#include <vector>

#include "abi/enum_code.h"
#include "opdev/handles.h"
#include "ops/core/by_name.h"

namespace foothill::abi {

using opdev::live;
using opdev::Object;

template <class Handle>
void destroy(const Handle* handle) {
  if (handle != nullptr) delete &live(handle, "The argument");
}

// A caller's array, which may be null if it is empty.
template <class T>
std::span<T> caller_array(T* values, uint64_t count, std::string_view name) {
  constexpr uint64_t kLongest = uint64_t{1} << 24;
  require(count <= kLongest, "{} has {} entries, which is over the limit of {}.", name,
          static_cast<int64_t>(count), kLongest);
  if (values == nullptr && count > 0) {
    fail(Status::null_parameter, "{} is null, but its size is {}.", name, count);
  }
  return {values, count};
}

// Runs `fill`, and keeps its refusal for the operator that is given the descriptor.
void defer_refusal(std::string& defect, FunctionRef<void()> fill);

}  // namespace foothill::abi

struct aclTensorDesc {};
struct aclDataBuffer {};
struct aclopAttr {};

namespace foothill::opdev {

template <>
struct Object<aclTensorDesc> : aclTensorDesc, Cookie<0xF0071E08> {
  Descriptor descriptor;  // without an address, which the buffer brings
  std::string name;
  mutable std::optional<std::vector<std::byte>> constant;  // its value, which stands for its buffer
};

template <>
struct Object<aclDataBuffer> : aclDataBuffer, Cookie<0xF0071E09> {
  void* data = nullptr;
  size_t size = 0;
};

template <>
struct Object<aclopAttr> : aclopAttr, Cookie<0xF0071E0A> {
  ops::Attributes values;
};

}  // namespace foothill::opdev
