#include "observe/porting.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/per_process.h"
#include "base/settings.h"
#include "observe/cpu_fallback.h"
#include "observe/findings.h"
#include "observe/journal.h"
#include "observe/memory_meter.h"

namespace foothill::observe {
namespace {

bool porting() {
  static const bool asked = [] {
    const char* typed = std::getenv("FOOTHILL_PORT");
    return typed != nullptr && folded(typed) == "1";
  }();
  return asked;
}

nlohmann::json place_of(Origin origin) {
  return origin == nullptr ? nlohmann::json() : nlohmann::json(describe(origin));
}

// The tensor whose dtype the client's documentation speaks of.
const CallArgument& main_argument(const Call& call) {
  const auto self = std::ranges::find_if(call.arguments, [](const CallArgument& given) {
    return given.name == "self" || given.name == "selfRef";
  });
  return self == call.arguments.end() ? call.arguments.front() : *self;
}

// A dtype that the whole chip lacks is also missing from the operator's own list, whose source says no such
// thing. So only the first refusal of a dtype counts.
std::string_view subject_of(std::string_view message, std::string_view source) {
  const size_t start = message.find("not implemented for DT_");
  return start == std::string_view::npos ? source : message.substr(start, message.find(',', start) - start);
}

// The rules that have refused this thread's current call. One rule often refuses each of its tensors in turn.
thread_local uint64_t refusing_rules = 0;

class ChipCritic final : public Observer {
 public:
  void entered(const Call& /*call*/) override { refusing_rules = 0; }

  bool overrules(std::string_view message, std::string_view source) override {
    const uint64_t rule = uint64_t{1} << (std::hash<std::string_view>()(subject_of(message, source)) % 64);
    const bool is_new = (std::exchange(refusing_rules, refusing_rules | rule) & rule) == 0;
    const Call* call = current_call();
    if (is_new && call != nullptr && (porting() || wanted(Check::refused))) {
      report({.check = Check::refused,
              .message = std::string(message),
              .party = party_of(*call),
              .advice = text("This is a rule of {}; source: {}", chip().name, source)});
    }
    return porting();
  }

  // The reader of the journal has the documentation's lists.
  void left(const Call& call, Status status) override {
    if (!porting() && !wanted(Check::unconfirmed)) return;
    if (status != Status::ok || refusing_rules != 0 || call.arguments.empty()) return;
    const DType dtype = main_argument(call).view.dtype;
    const void* origin = call.origin;
    count_in_journal(text("use {} {} {}", call.name, static_cast<int>(dtype), origin), [&] {
      return nlohmann::json{{"kind", "use"},
                            {"operator", call.name},
                            {"dtype", describe(dtype)},
                            {"family", chip().family_name()},
                            {"where", place_of(call.origin)}};
    });
  }
};

// A finding of a kind that only the table of `foothill port` has.
void note(std::string_view kind, std::string_view operator_name, std::string_view message) {
  const Origin origin = current_origin();
  count_in_journal(text("{} {} {}", kind, operator_name, static_cast<const void*>(origin)), [&] {
    return nlohmann::json{{"kind", "finding"},
                          {"check", kind},
                          {"operator", operator_name},
                          {"message", message},
                          {"where", place_of(origin)}};
  });
}

class PortSurvey final : public MemoryMeter {
 public:
  bool overcommits() override { return true; }

  void failed(std::string_view entry_point, const Error& error) override {
    if (error.status() != Status::not_built) return;
    note("not-built", entry_point, text("{} is not built in Foothill. A card may run it.", error.what()));
  }

  void submitted(StreamId /*stream*/, const Task& task) override {
    if (!std::holds_alternative<Transfer>(task.work)) return;
    if (const std::optional<std::string> name = operator_in_cpu_fallback()) {
      note("cpu-fallback", *name,
           "torch-npu has no kernel for this, so it copies the tensors to the host and back.");
    }
  }

 private:
  void memory_changed(int device, MemoryUse use) override {
    if (use.in_use <= peak_) return;
    const size_t capacity = settings().memory_bytes;
    if (peak_ <= capacity && use.in_use > capacity) {
      note("out-of-memory", "", text("Here the memory in use first exceeds that of device {}.", device));
    }
    peak_ = use.in_use;
    raise_in_journal("peak in use", peak_, [] { return nlohmann::json{{"kind", "peak_in_use"}}; });
  }

  size_t peak_ = 0;
};

}  // namespace

Observer* chip_critic() {
  const bool asked = porting() || wanted(Check::refused) || wanted(Check::unconfirmed);
  return asked ? &per_process<ChipCritic>() : nullptr;
}

Observer* port_survey() { return porting() ? &per_process<PortSurvey>() : nullptr; }

}  // namespace foothill::observe
