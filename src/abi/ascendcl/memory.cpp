// Device memory, and virtual memory.
#include "abi/ascendcl/entry.h"
#include "abi/enum_code.h"
#include "abi/streams.h"
#include "base/settings.h"
#include "device/backend.h"
#include "runtime/context.h"
#include "runtime/memory/allocation_refs.h"
#include "runtime/memory/allocations.h"
#include "runtime/memory/virtual_memory.h"

using namespace foothill;
using abi::answer;
using abi::guard;
using abi::pointee;

namespace {

// Policies choose among a card's page sizes and banks. Here the size alone chooses the pages.
aclError allocate(std::string_view call, void** devPtr, size_t size) {
  return answer(call, devPtr, "devPtr",
                [&] { return runtime::allocate_device_memory(runtime::current_device(), size); });
}

// Null for the host.
runtime::Device* device_in(const aclrtPhysicalMemProp* prop) {
  const aclrtMemLocation& location = pointee(prop, "prop").location;
  const int type = abi::code_of(location.type);
  if (type == ACL_MEM_LOCATION_TYPE_HOST) return nullptr;
  if (type != ACL_MEM_LOCATION_TYPE_DEVICE) not_built("Physical memory in a location of type {}", type);
  return &runtime::device(location.id);
}

void check_no_flags(uint64_t flags) {
  if (flags != 0) refuse_runtime_call("flags is {}, but must be 0.", flags);
}

}  // namespace

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy /*policy*/) {
  return allocate(__func__, devPtr, size);
}

aclError aclrtMallocAlign32(void** devPtr, size_t size, aclrtMemMallocPolicy /*policy*/) {
  return allocate(__func__, devPtr, size);
}

aclError aclrtFree(void* devPtr) {
  return guard(__func__, [&] { runtime::free_device_memory(devPtr); });
}

// The client's is the one module that holds any.
aclError aclrtGetMemUsageInfo(uint32_t deviceId, aclrtMemUsageInfo* memUsageInfo, size_t inputNum,
                              size_t* outputNum) {
  return answer(__func__, outputNum, "outputNum", [&] {
    const runtime::Device& device = runtime::device(deviceId);
    if (inputNum == 0) refuse_runtime_call("inputNum is 0.");
    pointee(memUsageInfo, "memUsageInfo") = {
        .name = "APP", .curMemSize = device.used_bytes(), .memPeakSize = device.peak_bytes()};
    return 1;
  });
}

// A prefetch changes no result, so it is only checked.
aclError aclrtCmoAsync(void* src, size_t size, aclrtCmoType cmoType, aclrtStream stream) {
  return guard(__func__, [&] {
    abi::stream_of(stream);
    if (const int type = abi::code_of(cmoType); type != ACL_RT_CMO_TYPE_PREFETCH)
      not_built("Cache operation {}", type);
    if (size == 0) refuse_runtime_call("size is 0.");
    runtime::AllocationRefs().add(ByteRange::at(src, size), "src", Status::runtime_invalid_argument);
  });
}

// A device has one pool, whichever part of it is asked about.
aclError aclrtGetMemInfo(aclrtMemAttr /*attribute*/, size_t* free, size_t* total) {
  return answer(__func__, free, "free", [&] {
    const size_t free_bytes = runtime::current_device().free_bytes();
    pointee(total, "total") = settings().memory_bytes;
    return free_bytes;
  });
}

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp* prop, aclrtMemGranularityOptions /*option*/,
                                          size_t* granularity) {
  return answer(__func__, granularity, "granularity", [&] {
    device_in(prop);
    return kLargePage;
  });
}

// `flags` asks for small or large pages, and gets large ones.
aclError aclrtReserveMemAddress(void** virPtr, size_t size, size_t alignment, void* expectPtr,
                                uint64_t /*flags*/) {
  return answer(__func__, virPtr, "virPtr", [&] {
    if (expectPtr != nullptr) not_built("Reserving a chosen address");
    if (alignment != 0 && kLargePage % alignment != 0) not_built("An alignment of {}", alignment);
    return runtime::reserve_addresses(size);
  });
}

aclError aclrtReleaseMemAddress(void* virPtr) {
  return guard(__func__, [&] { runtime::release_addresses(virPtr); });
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t size, const aclrtPhysicalMemProp* prop,
                             uint64_t flags) {
  return answer(__func__, handle, "handle", [&] {
    check_no_flags(flags);
    return runtime::allocate_physical(device_in(prop), size);
  });
}

aclError aclrtFreePhysical(aclrtDrvMemHandle handle) {
  return guard(__func__, [&] { runtime::free_physical(handle); });
}

aclError aclrtMapMem(void* virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle, uint64_t flags) {
  return guard(__func__, [&] {
    check_no_flags(flags);
    runtime::map_memory(virPtr, size, handle, offset);
  });
}

aclError aclrtUnmapMem(void* virPtr) {
  return guard(__func__, [&] { runtime::unmap_memory(virPtr); });
}
