// What authors ask of descriptors and of the chip, and how they report a fault.
#include <bit>
#include <cstdarg>
#include <cstdio>

#include "abi/descriptors.h"
#include "abi/guard.h"
#include "base/chip.h"
#include "base/log.h"
#include "foothill/macros.h"
#include "opdev/types.h"
#include "runtime/core_limits.h"

using namespace foothill;
using namespace foothill::abi;

namespace {

// What `read` gives for a live descriptor, or else an empty value.
template <class Handle, class Read>
auto query(const Handle* handle, const Read& read) {
  using Result = decltype(read(live(handle, "")));
  return guard_or(Result{}, "A descriptor's method", [&] { return read(live(handle, "The descriptor")); });
}

}  // namespace

op::DataType aclTensor::GetDataType() const {
  return query(this, [](const auto& tensor) { return opdev::to_data_type(tensor.descriptor.view.dtype); });
}

const op::Shape aclTensor::GetViewShape() const {
  return query(this, [](const auto& tensor) { return opdev::to_shape(tensor.descriptor.current_shape()); });
}

const op::Shape aclTensor::GetStorageShape() const {
  return query(this, [](const auto& tensor) { return opdev::to_shape(tensor.descriptor.storage_shape); });
}

op::Format aclTensor::GetStorageFormat() const {
  return query(this, [](const auto& tensor) { return static_cast<op::Format>(tensor.descriptor.format); });
}

op::Format aclTensor::GetOriginalFormat() const {
  return query(this,
               [](const auto& tensor) { return static_cast<op::Format>(tensor.descriptor.original_format); });
}

uint64_t aclIntArray::Size() const {
  return query(this, [](const auto& array) { return array.values.size(); });
}

const int64_t* aclIntArray::GetData() const {
  return query(this, [](const auto& array) { return array.values.data(); });
}

double aclScalar::ToDouble() const {
  return query(this, [](const auto& scalar) { return scalar.value.real(); });
}

int64_t aclScalar::ToInt64() const {
  return query(this, [](const auto& scalar) { return scalar.value.integer(); });
}

uint64_t aclTensorList::Size() const {
  return query(this, [](const auto& list) { return list.values.size(); });
}

const aclTensor* aclTensorList::operator[](uint64_t index) const {
  return query(this,
               [&](const auto& list) { return index < list.values.size() ? list.values[index] : nullptr; });
}

namespace op {

const PlatformInfo& GetCurrentPlatformInfo() {
  static constexpr PlatformInfo kPlatform;
  return kPlatform;
}

SocVersion PlatformInfo::GetSocVersion() const {
  // The versions are in the order of the families.
  return guard_or(SocVersion::ASCEND910B, __func__, [] {
    return static_cast<SocVersion>(std::countr_zero(static_cast<unsigned>(chip().family)));
  });
}

uint32_t PlatformInfo::GetCubeCoreNum() const {
  return guard_or(1, __func__, [] { return cores_of_this_thread(runtime::CoreKind::cube); });
}

uint32_t PlatformInfo::GetVectorCoreNum() const {
  return guard_or(1, __func__, [] { return cores_of_this_thread(runtime::CoreKind::vector); });
}

ge::AscendString ToString(DataType dtype) {
  const bool in_range = dtype >= 0 && dtype < kDTypeCodes;
  return ge::AscendString(describe(in_range ? static_cast<DType>(dtype) : DType::undefined));
}

ge::AscendString ToString(Format format) {
  return ge::AscendString(
      guard_or<std::string>("UNDEFINED", __func__, [&] { return describe(format_from_code(format)); }));
}

ge::AscendString ToString(SocVersion version) {
  constexpr std::array kNames = {"Ascend310P",   "Ascend910", "Ascend910B",
                                 "Ascend910_93", "Ascend950", "Ascend910E"};
  const auto index = static_cast<size_t>(version);
  return ge::AscendString(index < kNames.size() ? kNames[index] : "Unknown");
}

ge::AscendString ToString(const Shape& shape) {
  std::string list;
  for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
    list += text("{}{}", axis == 0 ? "" : ", ", shape[axis]);
  }
  return ge::AscendString("[" + list + "]");
}

}  // namespace op

namespace foothill::authoring {

void enter(const char* name) {
  take_error_text();
  guard(name, [&] { log_line(LogLevel::info, "call {}, as an author defines it", name); });
}

void report(aclnnStatus status, const char* function, const char* format, ...) {
  std::array<char, 2048> message{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format == nullptr ? "" : format, arguments);
  va_end(arguments);
  add_error_text(function, status, message.data());
}

bool is_null(const void* pointer, const char* name, const char* function) {
  if (pointer == nullptr) report(ACLNN_ERR_PARAM_NULLPTR, function, "%s is null.", name);
  return pointer == nullptr;
}

bool has_other_dtype(const aclTensor* tensor, const char* name, const char* function, op::DataType dtype) {
  if (is_null(tensor, name, function)) return true;
  if (tensor->GetDataType() == dtype) return false;
  report(ACLNN_ERR_PARAM_INVALID, function, "Tensor %s has dtype %s, but must have dtype %s.", name,
         op::ToString(tensor->GetDataType()).GetString(), op::ToString(dtype).GetString());
  return true;
}

}  // namespace foothill::authoring
