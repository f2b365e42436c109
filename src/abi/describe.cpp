// The settings and the chip table, for the command line and npu-smi, which parse neither themselves.
#include <nlohmann/json.hpp>

#include "abi/guard.h"
#include "base/error.h"
#include "base/settings.h"
#include "observe/findings.h"
#include "runtime/device.h"

namespace foothill::abi {
namespace {

nlohmann::json description() {
  nlohmann::json result;
  for (const Chip& known : all_chips()) result["chips"].push_back(known.name);
  try {
    const Settings& chosen = settings();
    observe::validate_checks();
    result["settings"] = {{"chip", chosen.chip->name},           {"family", chosen.chip->family_name()},
                          {"devices", chosen.devices},           {"visible_devices", runtime::device_count()},
                          {"memory_bytes", chosen.memory_bytes}, {"threads", chosen.threads}};
  } catch (const Error& error) {
    result["error"] = error.what();
  }
  return result;
}

}  // namespace

// A JSON object with `chips`, and either `settings` or `error`. It is valid until the thread's next call.
extern "C" const char* foothill_describe() {
  return guard_or<const char*>(nullptr, "foothill_describe", [] {
    thread_local std::string json;
    json = description().dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    return json.c_str();
  });
}

}  // namespace foothill::abi
