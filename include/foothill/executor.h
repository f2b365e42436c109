// The descriptors as operator authors see them, and the executor that their operators record into. C++17.
#pragma once

#include <type_traits>
#include <variant>
#include <vector>

#include "aclnn/acl_meta.h"
#include "foothill/types.h"

struct aclTensor {
  op::DataType GetDataType() const;
  const op::Shape GetViewShape() const;
  const op::Shape GetOriginalShape() const { return GetViewShape(); }
  const op::Shape GetStorageShape() const;
  op::Format GetStorageFormat() const;
  op::Format GetOriginalFormat() const;
  op::Format GetViewFormat() const { return GetOriginalFormat(); }
  int64_t Size() const { return GetViewShape().GetShapeSize(); }
  bool IsEmpty() const { return Size() == 0; }
};

struct aclIntArray {
  uint64_t Size() const;
  const int64_t* GetData() const;
  // 0 past either end.
  int64_t operator[](uint64_t index) const { return index < Size() ? GetData()[index] : 0; }
};

struct aclScalar {
  double ToDouble() const;
  float ToFloat() const { return static_cast<float>(ToDouble()); }
  int64_t ToInt64() const;
  bool ToBool() const { return ToDouble() != 0; }
};

struct aclTensorList {
  uint64_t Size() const;
  // Null past the end.
  const aclTensor* operator[](uint64_t index) const;
};

// It owns what it allocates. A failure gives null and marks the executor, so that phase two fails with the
// first such failure even if no caller looked.
struct aclOpExecutor {
  // Its shape is not known until INFER_SHAPE sets it.
  aclTensor* AllocTensor(op::DataType dtype, op::Format storageFormat, op::Format originalFormat);
  aclTensor* AllocTensor(const op::Shape& shape, op::DataType dtype, op::Format storageFormat,
                         op::Format originalFormat);
  aclTensor* AllocTensor(const op::Shape& shape, op::DataType dtype,
                         op::Format format = op::Format::FORMAT_ND) {
    return AllocTensor(shape, dtype, format, format);
  }
  // The planner chooses the storage, so only the original shape counts.
  aclTensor* AllocTensor(const op::Shape& /*storageShape*/, const op::Shape& originalShape,
                         op::DataType dtype, op::Format storageFormat, op::Format originalFormat) {
    return AllocTensor(originalShape, dtype, storageFormat, originalFormat);
  }
  aclIntArray* AllocIntArray(const int64_t* values, uint64_t size);

  // A constant, whose values shape inference can read. A scalar's has shape [1].
  const aclTensor* ConvertToTensor(const aclIntArray* values, op::DataType dtype);
  const aclTensor* ConvertToTensor(const aclScalar* value, op::DataType dtype);

  // Ends the recording.
  uint64_t GetWorkspaceSize();
};

// The whole of phase two. It frees the executor.
aclnnStatus CommonOpExecutorRun(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

// What the macros of foothill/macros.h expand to.
namespace foothill::authoring {

class UniqueExecutor {
 public:
  explicit UniqueExecutor(const char* function);
  UniqueExecutor(UniqueExecutor&& other) noexcept : executor_(std::exchange(other.executor_, nullptr)) {}
  ~UniqueExecutor() { aclDestroyAclOpExecutor(executor_); }

  aclOpExecutor* get() const { return executor_; }
  aclOpExecutor* operator->() const { return executor_; }
  void ReleaseTo(aclOpExecutor** to) {
    if (to != nullptr) *to = std::exchange(executor_, nullptr);
  }

 private:
  aclOpExecutor* executor_;
};

using Argument = std::variant<const aclTensor*, const aclTensorList*, const aclIntArray*, const aclScalar*,
                              bool, int64_t, double, std::string, op::DataType, const aclFloatArray*>;

struct Group {
  enum class Role { none, inputs, outputs, attributes, attribute_names } role = Role::none;
  std::vector<Argument> arguments;
};

template <class T>
Argument argument(const T& value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return static_cast<const aclTensor*>(nullptr);
  } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, op::DataType>) {
    return value;
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return static_cast<int64_t>(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<double>(value);
  } else if constexpr (std::is_convertible_v<T, const char*>) {
    const char* letters = value;
    return std::string(letters == nullptr ? "" : letters);
  } else {
    return value;
  }
}

template <Group::Role kRole, class... Values>
Group group(const Values&... values) {
  return {kRole, {argument(values)...}};
}

inline Group attribute_names(std::initializer_list<std::string> names = {}) {
  return {Group::Role::attribute_names, {names.begin(), names.end()}};
}

aclnnStatus infer_shape(aclOpExecutor* executor, const char* name, std::initializer_list<Group> groups);
aclnnStatus launch(aclOpExecutor* executor, const char* name, std::initializer_list<Group> groups);

}  // namespace foothill::authoring

namespace op::internal {

// Reserves room on the chip's AI CPU. Here both engines are the host, so there is nothing to reserve.
struct AicpuTaskSpace {
  explicit AicpuTaskSpace(const std::string& /*name*/,
                          ge::UnknowShapeOpType /*dependence*/ = ge::DEPEND_IN_SHAPE,
                          bool /*isTensorFlow*/ = false) {}
};

}  // namespace op::internal
