// Device memory that several processes map.
#include <cstring>

#include "abi/ascendcl/entry.h"
#include "runtime/context.h"
#include "runtime/memory/ipc.h"
#include "runtime/memory/virtual_memory.h"

using namespace foothill;
using abi::answer;
using abi::guard;
using abi::pointee;

namespace {

bool is_set(uint64_t flags) {
  if (flags > 1) refuse_runtime_call("flags is {}, but must be 0 or 1.", flags);
  return flags == 1;
}

std::string key_at(const char* key) {
  constexpr size_t kLongest = 64;
  return {key, strnlen(&pointee(key, "key"), kLongest)};
}

std::span<const int32_t> processes_at(const int32_t* pid, size_t count) {
  if (count == 0) refuse_runtime_call("The list of processes is empty.");
  return {&pointee(pid, "pid"), count};
}

}  // namespace

aclError aclrtIpcMemGetExportKey(void* devPtr, size_t size, char* key, size_t len, uint64_t flags) {
  return guard(__func__, [&] {
    constexpr size_t kKeyBytes = 65;
    pointee(key, "key");
    if (len < kKeyBytes) refuse_runtime_call("len is {}, but a key takes {} bytes.", len, kKeyBytes);
    std::strncpy(key, runtime::export_memory(devPtr, size, is_set(flags)).c_str(), len);
  });
}

aclError aclrtIpcMemSetImportPid(const char* key, int32_t* pid, size_t num) {
  return guard(__func__, [&] { runtime::allow_import(key_at(key), processes_at(pid, num)); });
}

// The flag asks for access between devices, which an import has in any case.
aclError aclrtIpcMemImportByKey(void** devPtr, const char* key, uint64_t flags) {
  return answer(__func__, devPtr, "devPtr", [&] {
    is_set(flags);
    return runtime::import_memory(runtime::current_device(), key_at(key));
  });
}

aclError aclrtIpcMemClose(const char* key) {
  return guard(__func__, [&] { runtime::close_shared_memory(key_at(key)); });
}

aclError aclrtMemExportToShareableHandle(aclrtDrvMemHandle handle, aclrtMemHandleType /*handleType*/,
                                         uint64_t flags, uint64_t* shareableHandle) {
  return answer(__func__, shareableHandle, "shareableHandle",
                [&] { return runtime::export_physical(handle, is_set(flags)); });
}

aclError aclrtMemSetPidToShareableHandle(uint64_t shareableHandle, int32_t* pid, size_t pidNum) {
  return guard(__func__, [&] { runtime::allow_import(shareableHandle, processes_at(pid, pidNum)); });
}

aclError aclrtMemImportFromShareableHandle(uint64_t shareableHandle, int32_t deviceId,
                                           aclrtDrvMemHandle* handle) {
  return answer(__func__, handle, "handle",
                [&] { return runtime::import_physical(runtime::device(deviceId), shareableHandle); });
}
