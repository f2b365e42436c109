// The settings and the chip table, for the command line and npu-smi, which parse neither themselves.
#include <nlohmann/json.hpp>

#include "abi/guard.h"
#include "base/error.h"
#include "base/settings.h"
#include "device/tile_math.h"
#include "observe/findings.h"
#include "runtime/device.h"

namespace foothill::abi {
namespace {

nlohmann::json description() {
  nlohmann::json result;
  for (const Chip& known : all_chips()) result["chips"].push_back(known.name);
  try {
    const Settings& chosen = settings();
    result["settings"] = {{"chip", chosen.chip->name},
                          {"family", chosen.chip->family_name()},
                          {"devices", chosen.devices},
                          {"visible_devices", runtime::device_count()},
                          {"memory_bytes", chosen.memory_bytes},
                          {"threads", chosen.threads},
                          {"kernel_target", tile_math().target()},
                          {"checks", observe::checks_asked_for()}};
  } catch (const Error& error) {
    result["error"] = error.what();
  }
  return result;
}

nlohmann::json description_of(std::string_view typed) {
  try {
    const Chip& found = find_chip(typed);
    return {{"name", found.name}, {"memory_bytes", found.memory_bytes}, {"ub_bytes", found.ub_bytes}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

// The text is valid until the thread's next call.
const char* answer(std::string_view call, FunctionRef<nlohmann::json()> make) {
  return guard_or<const char*>(nullptr, call, [&] {
    thread_local std::string json;
    json = make().dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    return json.c_str();
  });
}

}  // namespace

// A JSON object with `chips`, and either `settings` or `error`.
extern "C" const char* foothill_describe() {
  return answer(__func__, [] { return description(); });
}

// A JSON object with the `name`, `memory_bytes` and `ub_bytes` of a chip as people type it, or with `error`.
extern "C" const char* foothill_describe_chip(const char* typed) {
  return answer(__func__, [&] { return description_of(typed == nullptr ? "" : typed); });
}

}  // namespace foothill::abi
