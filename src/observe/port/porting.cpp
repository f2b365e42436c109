#include "observe/port/porting.h"

#include <algorithm>

#include "base/host/per_process.h"
#include "base/settings.h"
#include "base/variables.h"
#include "observe/findings.h"
#include "observe/journal.h"
#include "observe/memory_meter.h"
#include "observe/port/cpu_fallback.h"

namespace foothill::observe {
namespace {

bool porting() {
  static const bool asked = variable("FOOTHILL_PORT", "0") == "1";
  return asked;
}

// The tensor whose dtype the client's documentation speaks of.
const CallArgument& main_argument(const Call& call) {
  const auto self = std::ranges::find_if(call.arguments, [](const CallArgument& given) {
    return given.name == "self" || given.name == "selfRef";
  });
  return self == call.arguments.end() ? call.arguments.front() : *self;
}

// One rule often refuses each of a call's tensors in turn, and one page often gives several rules. So a rule
// is known by its message, less the numbers. A dtype counts once, though both the chip and the operator may
// lack it.
std::string rule_of(std::string_view message, std::string_view source) {
  if (const size_t start = message.find("not implemented for DT_"); start != std::string_view::npos) {
    return std::string(message.substr(start, message.find(',', start) - start));
  }
  std::string words(message);
  std::erase_if(words, [](char letter) {
    return std::string_view("0123456789-, ").find(letter) != std::string_view::npos;
  });
  return text("{} {}", source, words);
}

class RefusalReporter final : public Observer {
 public:
  bool waives_refusal(std::string_view message, std::string_view source) override {
    Call* call = current_call();
    if (call == nullptr) return porting();
    const std::string rule = rule_of(message, source);
    if (std::ranges::find(call->refusals, rule) != call->refusals.end()) return porting();
    call->refusals.push_back(rule);
    if (porting() || wanted(Check::refused)) {
      report({.check = Check::refused,
              .message = std::string(message),
              .party = party_of(*call),
              .advice = text("This is a rule of {}; source: {}", chip().name, source),
              .rule = rule});
    }
    return porting();
  }

  // The reader of the journal has the documentation's lists.
  void left(const Call& call, Status status) override {
    if (!porting() && !wanted(Check::unconfirmed)) return;
    if (status != Status::ok || !call.refusals.empty() || call.arguments.empty()) return;
    const DType dtype = main_argument(call).view.dtype;
    const void* origin = call.origin;
    count_in_journal(text("use {} {} {}", call.name, static_cast<int>(dtype), origin), [&] {
      return JsonObject()
          .add("kind", "use")
          .add("operator", call.name)
          .add("dtype", describe(dtype))
          .add("family", chip().family_name())
          .add("where", describe(call.origin));
    });
  }
};

// A finding of a kind that only the table of `foothill port` has.
void note(std::string_view kind, std::string_view operator_name, std::string_view message,
          Origin origin = current_origin()) {
  count_in_journal(text("{} {} {}", kind, operator_name, static_cast<const void*>(origin)), [&] {
    return JsonObject()
        .add("kind", "finding")
        .add("check", kind)
        .add("operator", operator_name)
        .add("message", message)
        .add("where", describe(origin));
  });
}

void note_if_not_built(const std::exception& cause, std::string_view operator_name, Origin origin) {
  const auto* error = dynamic_cast<const Error*>(&cause);
  if (error == nullptr || error->status() != Status::not_built) return;
  note("not-built", operator_name, text("{} is not built in Foothill. A card may run it.", error->what()),
       origin);
}

class PortSurvey final : public MemoryMeter {
 public:
  bool overcommits() override { return true; }

  void failed(std::string_view entry_point, const Error& error) override {
    if (dynamic_cast<const EarlierFailure*>(&error) == nullptr)
      note_if_not_built(error, entry_point, current_origin());
  }

  void faulted(const Call& call, const std::exception& cause) override {
    note_if_not_built(cause, call.name, call.origin);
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
    raise_in_journal("peak in use", peak_, [] { return JsonObject().add("kind", "peak_in_use"); });
  }

  size_t peak_ = 0;
};

}  // namespace

Observer* refusal_reporter() {
  const bool asked = porting() || wanted(Check::refused) || wanted(Check::unconfirmed);
  return asked ? &per_process<RefusalReporter>() : nullptr;
}

Observer* port_survey() { return porting() ? &per_process<PortSurvey>() : nullptr; }

}  // namespace foothill::observe
