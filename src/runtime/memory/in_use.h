// Which memory running work may be touching, so that its pages can be replaced while none does.
#pragma once

#include "base/function_ref.h"
#include "device/task.h"

namespace foothill::runtime {

struct Block;

// Lasts while work runs. Work that ends by itself counts as touching everything. A task that may wait for
// another process says so, and counts only for the blocks that it keeps alive.
class MemoryInUse {
 public:
  explicit MemoryInUse(const Task* waiting_task = nullptr);
  MemoryInUse(const MemoryInUse&) = delete;
  ~MemoryInUse();

  // Runs `body` once no running work can touch the block, and starts none meanwhile. A null block is unused.
  static void without(const Block* block, FunctionRef<void()> body);

 private:
  bool may_touch(const Block* block) const;

  const Task* waiting_task_;
};

}  // namespace foothill::runtime
