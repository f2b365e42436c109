// Where a core stands in its launch, the tiling that it is given, and what the driver makes of <<<>>>.
#pragma once

#include <utility>

#include "foothill/device/types.h"

enum KernelMetaType : uint8_t {
  KERNEL_TYPE_AIV_ONLY,
  KERNEL_TYPE_AIC_ONLY,
  KERNEL_TYPE_MIX_AIV_1_0,
  KERNEL_TYPE_MIX_AIC_1_0,
  KERNEL_TYPE_MIX_AIC_1_1,
  KERNEL_TYPE_MIX_AIC_1_2,
};

inline int64_t get_block_idx() {
  return foothill::ascendc::place().block_index / foothill::ascendc::place().sub_blocks;
}
inline int64_t get_block_num() { return foothill::ascendc::place().blocks; }
inline int64_t get_subblockid() { return foothill::ascendc::place().sub_block_index; }
inline int64_t get_subblockdim() { return foothill::ascendc::place().sub_blocks; }

// Kernels also give this name to variables of their own, so it cannot be a macro.
inline constexpr struct {
  operator int64_t() const { return get_block_idx(); }
} block_idx;

inline uint8_t* GetSysWorkSpacePtr() { return foothill::ascendc::place().system_workspace; }

namespace AscendC {

inline constexpr int32_t MIX = 0, AIC = 1, AIV = 2;

inline int64_t GetBlockIdx() { return detail::place().block_index; }
inline int64_t GetBlockNum() { return get_block_num(); }
inline int64_t GetSubBlockIdx() { return get_subblockid(); }
inline int64_t GetSubBlockNum() { return get_subblockdim(); }
inline int64_t GetTaskRation() { return get_subblockdim(); }
inline int64_t GetTaskRatio() { return get_subblockdim(); }

using ::GetSysWorkSpacePtr;
inline void SetSysWorkspace(uint8_t* workspace) { detail::place().system_workspace = workspace; }
inline void SetSysWorkspaceForce(uint8_t* workspace) { SetSysWorkspace(workspace); }
inline uint8_t* GetUserWorkspace(uint8_t* workspace) {
  return workspace == nullptr ? nullptr : workspace + detail::place().reserved_workspace;
}
// A new core has the state that this would give it.
inline void InitSocState() {}

namespace detail {

constexpr TaskType task_type(KernelMetaType type) {
  if (type >= KERNEL_TYPE_MIX_AIC_1_1)
    return type == KERNEL_TYPE_MIX_AIC_1_1 ? TaskType::mixed_1_1 : TaskType::mixed_1_2;
  return type == KERNEL_TYPE_AIV_ONLY || type == KERNEL_TYPE_MIX_AIV_1_0 ? TaskType::vector : TaskType::cube;
}

// Each argument starts on 8 bytes.
template <class... Parameters>
struct Signature {
  static constexpr uint32_t offset(size_t place) {
    const uint32_t sizes[] = {sizeof(Parameters)..., 0};
    uint32_t bytes = 0;
    for (size_t earlier = 0; earlier < place; ++earlier) bytes += (sizes[earlier] + 7) / 8 * 8;
    return bytes;
  }

  template <class T>
  static T unpacked(const std::byte* at) {
    struct {
      std::byte bytes[sizeof(T)];
    } copy;
    __builtin_memcpy(&copy, at, sizeof copy);
    return std::bit_cast<T>(copy);
  }

  template <size_t... kPlaces>
  static Kernel describe(void (*entry)(Parameters...), std::index_sequence<kPlaces...>) {
    static constexpr Kernel::Parameter kParameters[] = {{offset(kPlaces), std::is_pointer_v<Parameters>}...,
                                                        {}};
    const auto call = [](void (*erased)(), [[maybe_unused]] const std::byte* arguments) {
      reinterpret_cast<void (*)(Parameters...)>(erased)(unpacked<Parameters>(arguments + offset(kPlaces))...);
    };
    return {reinterpret_cast<void (*)()>(entry), call, kParameters, sizeof...(Parameters),
            offset(sizeof...(Parameters))};
  }
};

template <class... Parameters>
Kernel kernel_of(void (*entry)(Parameters...)) {
  return Signature<Parameters...>::describe(entry, std::index_sequence_for<Parameters...>());
}

// The vendor's launchers take any pointer for a pointer.
template <class T>
struct Argument {
  template <class U>
  Argument(const U& given) : value(convert(given)) {}

  template <class U>
  static T convert(const U& given) {
    if constexpr (std::is_pointer_v<T> && std::is_pointer_v<U>) {
      return static_cast<T>(const_cast<void*>(static_cast<const void*>(given)));
    } else {
      return given;
    }
  }

  T value;
};

template <class... Parameters>
auto launcher(void (*entry)(Parameters...), uint32_t blocks, const void* /*l2_control*/ = nullptr,
              void* stream = nullptr) {
  return [=](Argument<Parameters>... arguments) {
    std::byte bytes[Signature<Parameters...>::offset(sizeof...(Parameters)) + 1] = {};
    [[maybe_unused]] size_t place = 0;
    (__builtin_memcpy(bytes + Signature<Parameters...>::offset(place++), &arguments.value,
                      sizeof(Parameters)),
     ...);
    return launch(kernel_of(entry), blocks, stream, bytes);
  };
}

}  // namespace detail
}  // namespace AscendC

#define KERNEL_TASK_TYPE_DEFAULT(type) \
  static_cast<void>(::AscendC::detail::declares<::AscendC::detail::task_type(type)>)
#define KERNEL_TASK_TYPE(key, type) \
  static_cast<void>(::AscendC::detail::has_key<key, ::AscendC::detail::task_type(type)>)

// One compilation serves both kinds of core.
#define g_coreType (::AscendC::detail::place().is_cube ? ::AscendC::AIC : ::AscendC::AIV)
#define ASCEND_IS_AIV (!::AscendC::detail::place().is_cube)
#define ASCEND_IS_AIC \
  (::AscendC::detail::uses<::AscendC::detail::Feature::cube_code> && ::AscendC::detail::place().is_cube)
#define ASCEND_IS_NOT_AIC ASCEND_IS_AIV
#define ASCEND_IS_NOT_AIV ASCEND_IS_AIC

#define TILING_KEY_IS(key) \
  (::AscendC::detail::has_key<(key)> && ::AscendC::detail::place().tiling_key == static_cast<uint64_t>(key))

// `foothill build` gives this alias the operator's registered struct.
#define REGISTER_TILING_DEFAULT(Struct) using FoothillTilingData [[maybe_unused]] = Struct
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(FoothillTilingData, name, address)
#define GET_TILING_DATA_WITH_STRUCT(Struct, name, address) \
  Struct name;                                             \
  read_tiling(::AscendC::detail::here()("GET_TILING_DATA"), &name, address, sizeof name);
#define GET_TILING_DATA_MEMBER(Struct, member, name, address) \
  GET_TILING_DATA_WITH_STRUCT(decltype(Struct::member), name, (address) + offsetof(Struct, member))
