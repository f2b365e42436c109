// Pinned and registered host memory.
#include "abi/ascendcl/entry.h"
#include "abi/enum_code.h"
#include "base/host/pages.h"
#include "runtime/device.h"
#include "runtime/memory/registration.h"

using namespace foothill;
using abi::answer;
using abi::guard;

aclError aclrtMallocHost(void** hostPtr, size_t size) {
  return answer(__func__, hostPtr, "hostPtr", [&] { return runtime::allocate_pinned_memory(size); });
}

// The attributes name a module for statistics, or ask for an address that devices share, as all do here.
aclError aclrtMallocHostWithCfg(void** ptr, uint64_t size, aclrtMallocConfig* /*cfg*/) {
  return answer(__func__, ptr, "ptr", [&] { return runtime::allocate_pinned_memory(size); });
}

aclError aclrtFreeHost(void* hostPtr) {
  return guard(__func__, [&] { runtime::free_pinned_memory(hostPtr); });
}

aclError aclrtHostRegister(void* ptr, uint64_t size, aclrtHostRegisterType type, void** devPtr) {
  return answer(__func__, devPtr, "devPtr", [&] {
    if (abi::code_of(type) != ACL_HOST_REGISTER_MAPPED)
      not_built("Registration of type {}", abi::code_of(type));
    runtime::register_host_memory(ptr, size, /*is_mapped=*/true);
    return ptr;
  });
}

aclError aclrtHostRegisterV2(void* ptr, uint64_t size, uint32_t flag) {
  return guard(__func__, [&] {
    if ((flag & ~(ACL_HOST_REG_MAPPED | ACL_HOST_REG_PINNED)) != 0)
      not_built("Registration with flag {:#x}", flag);
    runtime::register_host_memory(ptr, size, (flag & ACL_HOST_REG_MAPPED) != 0);
  });
}

aclError aclrtHostUnregister(void* ptr) {
  return guard(__func__, [&] { runtime::unregister_host_memory(ptr); });
}

aclError aclrtHostGetDevicePointer(void* pHost, void** pDevice, uint32_t flag) {
  return answer(__func__, pDevice, "pDevice", [&] {
    if (flag != 0) refuse_runtime_call("flag is {}, but must be 0.", flag);
    const auto block = runtime::device_block_at(reinterpret_cast<uintptr_t>(pHost));
    if (!block || block->device != kNoDevice) refuse_runtime_call("{} is not registered as mapped.", pHost);
    return pHost;
  });
}

aclError aclrtPointerGetAttributes(const void* ptr, aclrtPtrAttributes* attributes) {
  return answer(__func__, attributes, "attributes", [&] {
    aclrtPtrAttributes result{.location = {.type = ACL_MEM_LOCATION_TYPE_UNREGISTERED},
                              .pageSize = static_cast<uint32_t>(small_page_bytes())};
    if (const auto block = runtime::allocations().at(reinterpret_cast<uintptr_t>(ptr))) {
      result.location =
          block->kind == MemoryKind::pinned
              ? aclrtMemLocation{.type = ACL_MEM_LOCATION_TYPE_HOST}
              : aclrtMemLocation{static_cast<uint32_t>(block->device), ACL_MEM_LOCATION_TYPE_DEVICE};
    }
    return result;
  });
}

// Every kind of core reaches mapped memory.
extern "C" aclError aclrtHostMemMapCapabilities(uint32_t deviceId, int32_t /*hacType*/,
                                                int32_t* capabilities) {
  return answer(__func__, capabilities, "capabilities", [&] {
    runtime::device(static_cast<int32_t>(deviceId));
    return 1;
  });
}
