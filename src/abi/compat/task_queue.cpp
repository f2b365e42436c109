#include "abi/compat/task_queue.h"

#include <atomic>

#include "device/client_activity.h"
#include "runtime/load_meter.h"

namespace foothill::abi {
namespace {

std::atomic<bool> client_has_queue = false;
// Running totals of weight. Launches come in order, so one also passes the executors that were abandoned.
std::atomic<int64_t> planned_weight = 0;
std::atomic<int64_t> launched_weight = 0;

}  // namespace

QueueTicket::QueueTicket(const Compute& planned) : planner_(std::this_thread::get_id()) {
  if (!client_has_queue.load(std::memory_order_relaxed)) return;
  const runtime::Duration weight = runtime::Cost(planned).weight();
  const int64_t before = planned_weight.fetch_add(weight.count());
  planned_until_ = before + weight.count();
  const auto is_far_ahead = [&] { return before - launched_weight >= runtime::kMaxBacklog.count(); };
  if (!is_far_ahead()) return;
  ClientActivity::waits();
  for (const auto due = runtime::Clock::now() + weight; is_far_ahead() && runtime::Clock::now() < due;) {
    std::this_thread::sleep_for(std::min<runtime::Duration>(weight, std::chrono::milliseconds(1)));
  }
}

void QueueTicket::note_launch() const {
  client_has_queue.store(planner_ != std::this_thread::get_id(), std::memory_order_relaxed);
  launched_weight.store(planned_until_ != 0 ? planned_until_ : planned_weight.load(),
                        std::memory_order_relaxed);
}

}  // namespace foothill::abi
