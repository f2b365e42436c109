// torch_npu pairs records with waits by their names (pytorch:torch_npu/npu/_npugraph_utils.py).
#include "runtime/graph/dump.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

namespace foothill::runtime {
namespace {

struct Entry {
  std::string name;
  std::string_view type;
};

Entry entry_of(const std::shared_ptr<StoredTask>& stored) {
  const std::shared_ptr<const Task> task = stored->current();
  if (std::holds_alternative<Transfer>(task->work)) return {"MEMCPY_ASYNC", "MEMCPY_ASYNC"};
  if (std::holds_alternative<Memset>(task->work)) return {"MEMSET_ASYNC", "MEMSET_ASYNC"};
  return {std::string(name_of(*task)), "KERNEL"};
}

Entry entry_of(const HostCallback& call) { return {std::string(call.name), "HOST_FUNCTION"}; }
Entry entry_of(const Graph::Point& point) { return {text("EVENT_RECORD_{}", point.index), "EVENT_RECORD"}; }
Entry entry_of(const Graph::Follow& wait) { return {text("EVENT_WAIT_{}", wait.point.index), "EVENT_WAIT"}; }
Entry entry_of(const Mark& /*outside*/) { return {"A wait for work outside the graph", "EVENT_WAIT"}; }

}  // namespace

// Each step takes one unit of time.
std::string dump(const Graph& graph) {
  auto events = nlohmann::json::array();
  for (const auto& [lane, action] : graph.steps()) {
    const auto [name, type] = std::visit([](const auto& each) { return entry_of(each); }, action);
    events.push_back(
        {{"name", name},
         {"ph", "X"},
         {"pid", text("{} aclGraph on Foothill", getpid())},
         {"tid", text("stream{}", lane)},
         {"ts", events.size()},
         {"dur", 1},
         {"args",
          {{"Model Id", graph.id()}, {"Stream Id", lane}, {"Task Id", events.size()}, {"Task Type", type}}}});
  }
  return events.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace foothill::runtime
