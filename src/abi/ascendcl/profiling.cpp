// torch_npu.profiler opens a session here before it gathers its own host tables. No device data is
// collected: only the vendor's msprof program could read it.
#include "abi/ascendcl/entry.h"
#include "acl/acl_prof.h"
#include "base/host/per_process.h"
#include "base/log.h"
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
  std::atomic<bool> open = false;
  runtime::HandleTable<Config> configs;
};

Session& session() { return per_process<Session>(); }

runtime::Handle handle_of(const aclprofConfig* config) { return const_cast<aclprofConfig*>(config); }

}  // namespace

aclError aclprofInit(const char* resultPath, size_t length) {
  return guard(__func__, [&] {
    const std::string_view path(&abi::pointee(resultPath, "resultPath"), length);
    if (session().open.exchange(true)) refuse_runtime_call("Profiling is already initialized.");
    log_line(LogLevel::warning, "Foothill collects no device profile, so it writes nothing to {}.", path);
  });
}

aclError aclprofFinalize() {
  return guard(__func__, [] {
    if (!session().open.exchange(false)) refuse_runtime_call("Profiling is not initialized.");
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
    if (!session().open) refuse_runtime_call("Profiling is not initialized.");
    if (session().configs.at(handle_of(config))->started.exchange(true)) {
      refuse_runtime_call("Profiling has already started.");
    }
  });
}

aclError aclprofStop(const aclprofConfig* config) {
  return guard(__func__, [&] {
    if (!session().configs.at(handle_of(config))->started.exchange(false)) {
      refuse_runtime_call("Profiling has not started.");
    }
  });
}

// Triton's launcher asks to be told when device profiling starts, which it never does.
extern "C" int32_t MsprofRegisterCallback(uint32_t /*module*/, void* callback) {
  return guard(__func__, [&] { abi::pointee(static_cast<const char*>(callback), "callback"); });
}
