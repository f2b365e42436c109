// Giving an operator's name its shape inference and a host kernel. Each registers when its library loads,
// and replaces a built-in's of the same name. C++17.
#pragma once

#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "foothill/types.h"

namespace gert {

// An operand. Inference can read the values of a constant; a kernel, those of any. Its elements are dense.
struct Tensor {
  const Shape& GetStorageShape() const { return shape; }
  const Shape& GetOriginShape() const { return shape; }
  const Tensor& GetShape() const { return *this; }
  ge::Format GetStorageFormat() const { return ge::FORMAT_ND; }
  ge::Format GetOriginFormat() const { return ge::FORMAT_ND; }
  int64_t GetShapeSize() const { return shape.GetShapeSize(); }
  ge::DataType GetDataType() const { return dtype; }
  template <class T>
  const T* GetData() const {
    return static_cast<const T*>(data);
  }

  Shape shape;
  ge::DataType dtype = ge::DT_UNDEFINED;  // undefined for an optional input that is left out
  void* data = nullptr;
};

struct ContinuousVector;
template <class T>
struct TypedContinuousVector;
struct TilingContext;
struct TilingParseContext;

// Attributes, in the order in which they were given. A number can be read as any type of number.
struct RuntimeAttrs {
  struct Value {
    enum class Kind { number, text, list, floats } kind = Kind::number;
    bool truth = false;
    int32_t narrow = 0;  // saturated
    int64_t wide = 0;
    float single = 0;
    double precise = 0;
    std::string text;  // or the bytes of floats
    std::vector<int64_t> list;
  };

  size_t GetAttrNum() const { return values.size(); }

  // T is a number's type, char for text, or a list: std::vector<int64_t>, or a ContinuousVector.
  // Null if there is no such attribute.
  template <class T>
  const T* GetAttrPointer(size_t index) const {
    if (index >= values.size()) return nullptr;
    const Value& value = values[index];
    if constexpr (std::is_same_v<T, char>) {
      return value.kind == Value::Kind::text ? value.text.c_str() : nullptr;
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      return value.kind == Value::Kind::list ? &value.list : nullptr;
    } else if constexpr (std::is_class_v<T>) {
      return value.kind >= Value::Kind::list ? static_cast<const T*>(&value) : nullptr;
    } else {
      return value.kind == Value::Kind::number ? reinterpret_cast<const T*>(number<T>(value)) : nullptr;
    }
  }

  const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
  const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
  const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
  const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
  const TypedContinuousVector<int64_t>* GetListInt(size_t index) const;
  const TypedContinuousVector<float>* GetListFloat(size_t index) const;

  std::vector<Value> values;

 private:
  template <class T>
  static const void* number(const Value& value) {
    if (std::is_same_v<T, bool>) return &value.truth;
    if (std::is_same_v<T, float>) return &value.single;
    if (std::is_same_v<T, double>) return &value.precise;
    return sizeof(T) == sizeof(int64_t) ? static_cast<const void*>(&value.wide) : &value.narrow;
  }
};

// A view of a list among the attributes.
struct ContinuousVector : RuntimeAttrs::Value {
  size_t GetSize() const { return kind == Kind::list ? list.size() : text.size() / sizeof(float); }
  const void* GetData() const {
    return kind == Kind::list ? static_cast<const void*>(list.data()) : text.data();
  }
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the API has both
  const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

inline const TypedContinuousVector<int64_t>* RuntimeAttrs::GetListInt(size_t index) const {
  return GetAttrPointer<TypedContinuousVector<int64_t>>(index);
}

inline const TypedContinuousVector<float>* RuntimeAttrs::GetListFloat(size_t index) const {
  return GetAttrPointer<TypedContinuousVector<float>>(index);
}

// What inference and kernels are given. Pointers are null for an index that the call does not have.
struct OpContext {
  size_t GetComputeNodeInputNum() const { return inputs.size(); }
  size_t GetComputeNodeOutputNum() const { return outputs.size(); }
  const RuntimeAttrs* GetAttrs() const { return &attributes; }
  const Tensor* GetInputTensor(size_t index) const {
    return index < inputs.size() && inputs[index].dtype != ge::DT_UNDEFINED ? &inputs[index] : nullptr;
  }
  const Shape* GetInputShape(size_t index) const {
    return GetInputTensor(index) == nullptr ? nullptr : &inputs[index].shape;
  }
  const Shape* GetOptionalInputShape(size_t index) const { return GetInputShape(index); }
  const Shape* GetRequiredInputShape(size_t index) const { return GetInputShape(index); }
  const Tensor* GetInputDesc(size_t index) const { return GetInputTensor(index); }
  const char* GetNodeName() const { return "the operator"; }
  ge::DataType GetRequiredInputDataType(size_t index) const { return GetInputDataType(index); }
  ge::DataType GetOptionalInputDataType(size_t index) const { return GetInputDataType(index); }
  ge::DataType GetInputDataType(size_t index) const {
    return index < inputs.size() ? inputs[index].dtype : ge::DT_UNDEFINED;
  }

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  RuntimeAttrs attributes;
};

struct InferShapeContext : OpContext {
  Shape* GetOutputShape(size_t index) { return index < outputs.size() ? &outputs[index].shape : nullptr; }
};

struct InferDataTypeContext : OpContext {
  ge::DataType GetOutputDataType(size_t index) const {
    return index < outputs.size() ? outputs[index].dtype : ge::DT_UNDEFINED;
  }
  ge::graphStatus SetOutputDataType(size_t index, ge::DataType dtype) {
    if (index >= outputs.size()) return ge::GRAPH_FAILED;
    outputs[index].dtype = dtype;
    return ge::GRAPH_SUCCESS;
  }
};

}  // namespace gert

namespace foothill {

// What a host kernel is given. A kernel runs on its stream, and reports a fault by throwing.
struct KernelContext : gert::OpContext {
  // T must be as wide as the operand's elements: uint16_t holds the bits of fp16 and bf16.
  template <class T>
  const T* Input(size_t index) const {
    return static_cast<const T*>(elements(inputs, index, sizeof(T), std::is_floating_point_v<T>));
  }
  template <class T>
  T* Output(size_t index) const {
    return static_cast<T*>(elements(outputs, index, sizeof(T), std::is_floating_point_v<T>));
  }
  const gert::Shape& OutputShape(size_t index) const { return outputs.at(index).shape; }

  template <class T>
  T Attr(size_t index) const {
    const T* value = attributes.GetAttrPointer<T>(index);
    if (value == nullptr) {
      throw std::out_of_range("Attribute " + std::to_string(index) + " is missing or of another type.");
    }
    return *value;
  }

 private:
  static void* elements(const std::vector<gert::Tensor>& operands, size_t index, size_t width, bool is_float);
};

namespace authoring {

// As platform_ascendc::CoreMemType numbers them.
uint64_t memory_bytes(int memory);

class Registration {
 public:
  explicit Registration(const char* name) : name_(name) {}

  Registration& InferShape(ge::graphStatus (*infer)(gert::InferShapeContext*));
  Registration& InferDataType(ge::graphStatus (*infer)(gert::InferDataTypeContext*));
  Registration& HostKernel(void (*kernel)(const KernelContext&));
  Registration& Tiling(ge::graphStatus (*tile)(gert::TilingContext*), size_t capacity = 0);
  // `parse` fills in an Info, which the tiling function then reads.
  template <class Info>
  Registration& TilingParse(ge::graphStatus (*parse)(gert::TilingParseContext*)) {
    return TilingParse(parse, [] { return std::shared_ptr<void>(std::make_shared<Info>()); });
  }
  // A constant's values can always be read.
  Registration& InputsDataDependency(std::initializer_list<int32_t> /*inputs*/) { return *this; }
  Registration& TilingInputsDataDependency(std::initializer_list<int32_t> /*inputs*/) { return *this; }

 private:
  Registration& TilingParse(ge::graphStatus (*parse)(gert::TilingParseContext*),
                            std::shared_ptr<void> (*make_info)());

  const char* name_;
};

}  // namespace authoring
}  // namespace foothill

#define FOOTHILL_REGISTRATION_AT(Name, serial)                                                       \
  [[maybe_unused]] static const ::foothill::authoring::Registration foothill_registration_##serial = \
      ::foothill::authoring::Registration(Name)
#define FOOTHILL_REGISTRATION(Name, serial) FOOTHILL_REGISTRATION_AT(Name, serial)

#define IMPL_OP_INFERSHAPE(Name) FOOTHILL_REGISTRATION(#Name, __COUNTER__)
#define FOOTHILL_HOST_KERNEL(Name, ...) FOOTHILL_REGISTRATION(#Name, __COUNTER__).HostKernel(__VA_ARGS__)
