#include "runtime/memory/in_use.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/host/per_process.h"
#include "runtime/memory/allocations.h"

namespace foothill::runtime {
namespace {

struct Uses {
  std::mutex mutex;
  std::condition_variable ended;
  std::vector<const MemoryInUse*> running;
};

}  // namespace

MemoryInUse::MemoryInUse(const Task* waiting_task) : waiting_task_(waiting_task) {
  Uses& uses = per_process<Uses>();
  const std::lock_guard lock(uses.mutex);
  uses.running.push_back(this);
}

MemoryInUse::~MemoryInUse() {
  Uses& uses = per_process<Uses>();
  const std::lock_guard lock(uses.mutex);
  std::erase(uses.running, this);
  uses.ended.notify_all();
}

bool MemoryInUse::may_touch(const Block* block) const {
  return waiting_task_ == nullptr || std::ranges::any_of(waiting_task_->keep_alive, [&](const auto& owner) {
           return owner.get() == block;
         });
}

void MemoryInUse::without(const Block* block, FunctionRef<void()> body) {
  Uses& uses = per_process<Uses>();
  std::unique_lock lock(uses.mutex);
  uses.ended.wait(lock, [&] {
    return block == nullptr ||
           std::ranges::none_of(uses.running, [&](const MemoryInUse* use) { return use->may_touch(block); });
  });
  body();
}

}  // namespace foothill::runtime
