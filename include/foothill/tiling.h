// What an operator's tiling function is given, and the macros that define its result. C++17.
#pragma once

#include <cstring>
#include <new>

#include "foothill/registration.h"
#include "foothill/tiling_data.h"

namespace fe {
// Every query is answered for the chip of this process.
struct PlatFormInfos {};
}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };
using SocVersion = op::SocVersion;

class PlatformAscendC {
 public:
  explicit PlatformAscendC(const fe::PlatFormInfos* /*platform*/ = nullptr) {}

  uint32_t GetCoreNumAic() const { return op::GetCurrentPlatformInfo().GetCubeCoreNum(); }
  uint32_t GetCoreNumAiv() const { return op::GetCurrentPlatformInfo().GetVectorCoreNum(); }
  uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
  SocVersion GetSocVersion() const { return op::GetCurrentPlatformInfo().GetSocVersion(); }
  void GetCoreMemSize(CoreMemType memory, uint64_t& bytes) const {
    bytes = foothill::authoring::memory_bytes(static_cast<int>(memory));
  }
  uint32_t GetLibApiWorkSpaceSize() const { return 16 << 20; }
  // The blocks that give `slices` vector cores.
  uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cube_cores, uint32_t vector_cores) const {
    if (cube_cores == 0 || cube_cores > vector_cores) return slices;
    const uint32_t ratio = vector_cores / cube_cores;
    return (slices + ratio - 1) / ratio;
  }
};

struct PlatformAscendCManager {
  static PlatformAscendC* GetInstance(const char* /*chip*/ = nullptr) {
    static PlatformAscendC platform;
    return &platform;
  }
};

}  // namespace platform_ascendc

namespace gert {

// Tensors are dense, so each of these says the same.
using StorageShape = Tensor;
using CompileTimeTensorDesc = Tensor;

class TilingData {
 public:
  explicit TilingData(size_t capacity = 0) : bytes_(capacity) {}

  void* GetData() { return bytes_.data(); }
  const void* GetData() const { return bytes_.data(); }
  size_t GetCapacity() const { return bytes_.size(); }
  size_t GetDataSize() const { return size_; }
  void SetDataSize(size_t size) { size_ = size; }

 private:
  std::vector<std::byte> bytes_;
  size_t size_ = 0;
};

struct TilingParseContext {
  fe::PlatFormInfos* GetPlatformInfo() const { return &platform; }
  const char* GetNodeName() const { return name; }
  const char* GetNodeType() const { return name; }
  template <class T>
  T* GetCompiledInfo() const {
    return static_cast<T*>(compiled);
  }

  const char* name = "";
  void* compiled = nullptr;
  mutable fe::PlatFormInfos platform;
};

// Pointers are null for what the call does not have. An input that is not given keeps its place, as
// DrivingSDK's DeformableConv2d expects.
struct TilingContext : TilingParseContext {
  const RuntimeAttrs* GetAttrs() const { return &attributes; }
  size_t GetComputeNodeInputNum() const { return inputs.size(); }
  size_t GetComputeNodeOutputNum() const { return outputs.size(); }

  const Tensor* GetInputTensor(size_t index) const { return GetOptionalInputTensor(index); }
  const Tensor* GetInputShape(size_t index) const { return GetInputTensor(index); }
  const Tensor* GetInputDesc(size_t index) const { return GetInputTensor(index); }
  const Tensor* GetOptionalInputTensor(size_t index) const {
    return index < inputs.size() && inputs[index].dtype != ge::DT_UNDEFINED ? &inputs[index] : nullptr;
  }
  const Tensor* GetOptionalInputShape(size_t index) const { return GetOptionalInputTensor(index); }
  const Tensor* GetOptionalInputDesc(size_t index) const { return GetOptionalInputTensor(index); }
  const Tensor* GetRequiredInputTensor(size_t index) const { return GetOptionalInputTensor(index); }
  const Tensor* GetRequiredInputShape(size_t index) const { return GetOptionalInputTensor(index); }
  const Tensor* GetRequiredInputDesc(size_t index) const { return GetOptionalInputTensor(index); }
  const Tensor* GetOutputShape(size_t index) const {
    return index < outputs.size() ? &outputs[index] : nullptr;
  }
  const Tensor* GetOutputDesc(size_t index) const { return GetOutputShape(index); }

  template <class T = void>
  const T* GetCompileInfo() const {
    return static_cast<const T*>(compiled);
  }

  TilingData* GetRawTilingData() { return &tiling; }
  template <class T>
  T* GetTilingData() {
    if (sizeof(T) > tiling.GetCapacity()) return nullptr;
    tiling.SetDataSize(sizeof(T));
    return static_cast<T*>(tiling.GetData());
  }

  size_t* GetWorkspaceSizes(size_t count) {
    if (count > workspaces.size()) return nullptr;
    workspace_count = count;
    return workspaces.data();
  }
  size_t GetWorkspaceNum() const { return workspace_count; }

  ge::graphStatus SetBlockDim(uint32_t count) { return set(blocks, count); }
  uint32_t GetBlockDim() const { return blocks; }
  ge::graphStatus SetTilingKey(uint64_t key) { return set(tiling_key, key); }
  uint64_t GetTilingKey() const { return tiling_key; }
  // These three concern the chip's scheduler, or the graph engine.
  ge::graphStatus SetNeedAtomic(bool /*needs*/) { return ge::GRAPH_SUCCESS; }
  ge::graphStatus SetScheduleMode(uint32_t /*mode*/) { return ge::GRAPH_SUCCESS; }
  ge::graphStatus SetLocalMemorySize(uint32_t /*bytes*/) { return ge::GRAPH_SUCCESS; }

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  RuntimeAttrs attributes;
  TilingData tiling;
  std::array<size_t, 16> workspaces{};
  size_t workspace_count = 0;
  uint32_t blocks = 0;
  uint64_t tiling_key = 0;

 private:
  template <class T>
  static ge::graphStatus set(T& member, T value) {
    member = value;
    return ge::GRAPH_SUCCESS;
  }
};

}  // namespace gert

namespace foothill::authoring {

// From these, `foothill build` writes the struct that the kernel gets. `length` is 0 but for an array.
bool declare_tiling_field(const char* owner, const char* type, const char* name, size_t length);
bool declare_tiling_data(const char* operator_name, const char* owner);

template <class T>
constexpr const char* field_type() {
  if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? "float" : "double";
  } else if constexpr (std::is_enum_v<T>) {
    return field_type<std::underlying_type_t<T>>();
  } else if constexpr (std::is_integral_v<T>) {
    constexpr const char* kNames[] = {"uint8_t", "uint16_t", "uint32_t", "", "uint64_t"};
    return kNames[sizeof(T) / 2] + (std::is_signed_v<T> ? 1 : 0);
  } else {
    return T::kName;
  }
}

template <class Fields>
struct TilingDef {
  size_t GetDataSize() const { return (sizeof(Fields) + 7) / 8 * 8; }
  void SaveToBuffer(void* to, size_t capacity) const {
    if (capacity >= sizeof(Fields))
      std::memcpy(to, static_cast<const void*>(static_cast<const Fields*>(this)), sizeof(Fields));
  }
};

}  // namespace foothill::authoring

#define BEGIN_TILING_DATA_DEF(Name)                      \
  struct Name : ::foothill::authoring::TilingDef<Name> { \
    static constexpr const char* kName = #Name;
#define END_TILING_DATA_DEF \
  }                         \
  ;

#define FOOTHILL_DECLARE_FIELD(Type, name, length)                                                 \
  static inline const bool foothill_declared_##name = ::foothill::authoring::declare_tiling_field( \
      kName, ::foothill::authoring::field_type<Type>(), #name, length);
#define TILING_DATA_FIELD_DEF(Type, name) \
  FOOTHILL_TILING_FIELD(Type, name) FOOTHILL_DECLARE_FIELD(Type, name, 0)
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) \
  Type name{};                                   \
  FOOTHILL_DECLARE_FIELD(Type, name, 0)
#define TILING_DATA_FIELD_DEF_ARR(Type, length, name)                              \
  Type name[length]{};                                                             \
  void set_##name(const Type* values) { std::memmove(name, values, sizeof name); } \
  Type* get_##name() { return name; }                                              \
  FOOTHILL_DECLARE_FIELD(Type, name, length)

#define REGISTER_TILING_DATA_CLASS(Operator, Name)                   \
  [[maybe_unused]] static const bool foothill_tiling_of_##Operator = \
      ::foothill::authoring::declare_tiling_data(#Operator, Name::kName);

#define IMPL_OP_OPTILING(Name) FOOTHILL_REGISTRATION(#Name, __COUNTER__)
#define IMPL_OP(Name) FOOTHILL_REGISTRATION(#Name, __COUNTER__)
