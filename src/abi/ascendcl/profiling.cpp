// Profiling sessions, as torch_npu.profiler opens them.
#include "abi/ascendcl/entry.h"
#include "acl/acl_prof.h"
#include "base/host/per_process.h"
#include "observe/trace/profiler.h"
#include "runtime/device.h"
#include "runtime/handles.h"

using namespace foothill;
using abi::guard;

namespace {

struct Config {
  static constexpr std::string_view kNoun = "profiling configuration";
  std::atomic<bool> started = false;
};

struct Session {
  std::mutex mutex;
  std::optional<std::string> folder;  // while it is open
  runtime::HandleTable<Config> configs;
};

Session& session() { return per_process<Session>(); }

// Under the lock.
const std::string& open_folder() {
  const std::optional<std::string>& folder = session().folder;
  if (!folder) refuse_runtime_call("Profiling is not initialized.");
  return *folder;
}

runtime::Handle handle_of(const aclprofConfig* config) { return const_cast<aclprofConfig*>(config); }

}  // namespace

aclError aclprofInit(const char* resultPath, size_t length) {
  return guard(__func__, [&] {
    const std::string_view path(&abi::pointee(resultPath, "resultPath"), length);
    const std::lock_guard lock(session().mutex);
    if (session().folder) refuse_runtime_call("Profiling is already initialized.");
    session().folder = path;
  });
}

aclError aclprofFinalize() {
  return guard(__func__, [] {
    const std::lock_guard lock(session().mutex);
    const std::string& folder = open_folder();
    if (observe::is_profiling()) observe::stop_profile(folder);
    session().folder.reset();
  });
}

aclprofConfig* aclprofCreateConfig(uint32_t* deviceIds, uint32_t deviceCount,
                                   aclprofAicoreMetrics /*metrics*/, const aclprofAicoreEvents* /*events*/,
                                   uint64_t /*dataTypes*/) {
  return abi::guard_or<aclprofConfig*>(nullptr, __func__, [&] {
    for (uint32_t i = 0; i < deviceCount; ++i) runtime::device((&abi::pointee(deviceIds, "deviceIds"))[i]);
    return static_cast<aclprofConfig*>(session().configs.add(std::make_shared<Config>()));
  });
}

aclError aclprofDestroyConfig(const aclprofConfig* config) {
  return guard(__func__, [&] { session().configs.remove(handle_of(config)); });
}

aclError aclprofStart(const aclprofConfig* config) {
  return guard(__func__, [&] {
    const std::lock_guard lock(session().mutex);
    open_folder();
    if (session().configs.at(handle_of(config))->started.exchange(true)) {
      refuse_runtime_call("Profiling has already started.");
    }
    observe::start_profile();
  });
}

aclError aclprofStop(const aclprofConfig* config) {
  return guard(__func__, [&] {
    if (!session().configs.at(handle_of(config))->started.exchange(false)) {
      refuse_runtime_call("Profiling has not started.");
    }
    const std::lock_guard lock(session().mutex);
    if (observe::is_profiling()) observe::stop_profile(open_folder());
  });
}

// Triton's launcher asks to be told when device profiling starts, which it never does.
extern "C" int32_t MsprofRegisterCallback(uint32_t /*module*/, void* callback) {
  return guard(__func__, [&] { abi::pointee(static_cast<const char*>(callback), "callback"); });
}

extern "C" int32_t MsprofUnRegisterCallback(uint32_t /*module*/, void* /*callback*/) { return ACL_SUCCESS; }
