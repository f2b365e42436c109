#include "observe/census.h"

#include <nlohmann/json.hpp>

#include "observe/journal.h"

namespace foothill::observe {
namespace {

class Census final : public Observer {
 public:
  void entered(const Call& call) override {
    count_in_journal(call.name, [&] { return nlohmann::json{{"kind", "calls"}, {"operator", call.name}}; });
  }

  void usage_changed(int device, size_t bytes) override {
    raise_in_journal(text("peak {}", device), bytes,
                     [&] { return nlohmann::json{{"kind", "peak_memory"}, {"device", device}}; });
  }
};

}  // namespace

Observer* census() {
  static auto& instance = *new Census;
  return journaling() ? &instance : nullptr;
}

}  // namespace foothill::observe
