// The one kind of step that involves other ranks. Its stream runs it, and no back end has a kernel for it.
#pragma once

#include <algorithm>
#include <span>

#include "device/backend.h"

namespace foothill {

struct Task;
namespace runtime {
class Stream;
}

// One rank's part in a collective. `run` blocks until the other ranks have done theirs.
class Exchange : public Kernel {
 public:
  ElementUse element_use(const Launch& /*launch*/) const final { return ElementUse::moves; }
  bool may_fault(const Launch& /*launch*/) const final { return true; }

  // Queues the task that holds this step, behind the communicator's earlier tasks on any stream.
  virtual void submit(runtime::Stream& stream, Task task) const = 0;
  // Tells the other ranks that this one has failed, so that they stop waiting.
  virtual void abort(std::string_view operator_name, std::string_view cause) const = 0;
};

// The operands are the exchange's own affair.
struct Collective {
  static constexpr std::string_view kName = "collective";
  std::shared_ptr<const Exchange> exchange;
};

// The first exchange among the launches, or null. Those of one task all have the same communicator.
inline const Exchange* exchange_in(std::span<const Launch> launches) {
  const auto found = std::ranges::find(launches, Collective::kName, &Launch::primitive);
  return found == launches.end() ? nullptr : found->as<Collective>().exchange.get();
}

// What answers the planner's questions about a launch. Null if the back end lacks its primitive.
inline const Kernel* kernel_for(const Launch& launch) {
  const Exchange* exchange = exchange_in({&launch, 1});
  return exchange != nullptr ? exchange : backend().kernel(launch.primitive);
}

}  // namespace foothill
