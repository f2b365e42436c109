// Start-up, versions, process-wide options, error text and the log.
#include <array>
#include <cstdarg>
#include <cstdio>
#include <string>

#include <utility>
#include "abi/ascendcl/config.h"
#include "abi/ascendcl/entry.h"
#include "abi/compat/torch_npu.h"
#include "acl/acl.h"
#include "base/log.h"
#include "base/settings.h"
#include "runtime/context.h"
#include "runtime/events/external_wait.h"

using namespace foothill;
using abi::answer;
using abi::guard;

namespace {

// The CANN release whose behavior Foothill follows. torch_npu chooses its code paths by it.
constexpr aclCANNPackageVersion kVersion = {
    .version = "9.2.0", .majorVersion = "9", .minorVersion = "2", .releaseVersion = "0", .patchVersion = "0"};

// torch_npu registers host memory, and asks what a pointer is, only with a driver as new as this.
constexpr aclCANNPackageVersion kDriverVersion = {.version = "26.0.0",
                                                  .majorVersion = "26",
                                                  .minorVersion = "0",
                                                  .releaseVersion = "0",
                                                  .patchVersion = "0"};

std::atomic<int64_t>& option_in(runtime::SystemOptions& options, int option) {
  if (option < 0 || option >= options.size()) refuse_runtime_call("{} is not an aclSysParamOpt.", option);
  return options[option];
}

}  // namespace

aclError aclInit(const char* configPath) {
  return guard(__func__, [&] {
    settings();  // a malformed variable is best reported here
    observers();
    abi::torch_npu::settle_variables();
    runtime::initialize(abi::default_device_in(configPath));
  });
}

aclError aclFinalize() {
  return guard(__func__, [] { runtime::finalize(); });
}

const char* aclGetRecentErrMsg() { return abi::take_error_text(); }

aclError aclrtPeekAtLastError(aclrtLastErrLevel /*level*/) { return abi::last_failure(); }
aclError aclrtGetLastError(aclrtLastErrLevel /*level*/) { return std::exchange(abi::last_failure(), 0); }

aclError aclrtGetVersion(int32_t* majorVersion, int32_t* minorVersion, int32_t* patchVersion) {
  return guard(__func__, [&] {
    std::tie(abi::pointee(majorVersion, "majorVersion"), abi::pointee(minorVersion, "minorVersion"),
             abi::pointee(patchVersion, "patchVersion")) =
        std::tuple(ACL_MAJOR_VERSION, ACL_MINOR_VERSION, ACL_PATCH_VERSION);
  });
}

aclError aclsysGetCANNVersion(aclCANNPackageName name, aclCANNPackageVersion* version) {
  return answer(__func__, version, "version", [&] {
    if (name < ACL_PKG_NAME_CANN || name > ACL_PKG_NAME_DRIVER)
      refuse_runtime_call("{} is not a package.", int(name));
    return name == ACL_PKG_NAME_DRIVER ? kDriverVersion : kVersion;
  });
}

aclError aclsysGetVersionStr(char* pkgName, char* versionStr) {
  return guard(__func__, [&] {
    abi::pointee(pkgName, "pkgName");
    std::snprintf(&abi::pointee(versionStr, "versionStr"), ACL_PKG_VERSION_MAX_SIZE, "%s", kVersion.version);
  });
}

aclError aclrtSetSysParamOpt(aclSysParamOpt option, int64_t value) {
  return guard(__func__, [&] { option_in(runtime::process_options(), option) = value; });
}

aclError aclrtGetSysParamOpt(aclSysParamOpt option, int64_t* value) {
  return answer(__func__, value, "value",
                [&] { return option_in(runtime::process_options(), option).load(); });
}

aclError aclrtCtxSetSysParamOpt(aclSysParamOpt option, int64_t value) {
  return guard(__func__, [&] { option_in(runtime::current_context()->options, option) = value; });
}

aclError aclrtCtxGetSysParamOpt(aclSysParamOpt option, int64_t* value) {
  return answer(__func__, value, "value",
                [&] { return option_in(runtime::current_context()->options, option).load(); });
}

// A limit that suits a card would stop healthy work on a CPU, so neither is enforced.
aclError aclrtSetOpExecuteTimeOut(uint32_t /*seconds*/) { return ACL_SUCCESS; }
aclError aclrtSetOpExecuteTimeOutV2(uint64_t microseconds, uint64_t* actualTimeout) {
  return answer(__func__, actualTimeout, "actualTimeout", [&] { return microseconds; });
}

aclError aclrtSetOpWaitTimeout(uint32_t seconds) {
  return guard(__func__, [&] { runtime::limit_external_waits(std::chrono::seconds(seconds)); });
}

void aclAppLog(aclLogLevel level, const char* function, const char* file, uint32_t line, const char* format,
               ...) {
  if (level < ACL_DEBUG || level > ACL_ERROR || !logs(static_cast<LogLevel>(level))) return;
  if (function == nullptr || file == nullptr || format == nullptr) return;
  std::array<char, 1024> message{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  guard(__func__, [&] {
    log_line(static_cast<LogLevel>(level), "[{}:{}] {}: {}", file, line, function, message.data());
  });
}
