// A finished plan, waiting for phase two. It holds copies of all its arguments.
#pragma once

#include <memory>
#include <vector>

#include "device/task.h"
#include "runtime/memory/allocation_refs.h"

namespace foothill {

namespace runtime {
class Stream;
}

struct Workspace {
  int64_t bytes = 0;
  std::vector<int64_t> offsets;  // of each temporary
};

struct Executable {
  Compute compute;
  Workspace workspace;
  runtime::AllocationRefs refs;
  std::vector<std::shared_ptr<const void>> owned_memory;
  std::shared_ptr<Call> call;  // null if nobody observes
};

// Queues the work on the caller's workspace of `size` bytes.
void submit(Executable&& executable, std::byte* workspace, uint64_t size, runtime::Stream& stream);

// The same on a workspace of its own, for by-name operators, whose callers bring none.
void submit(Executable&& executable, runtime::Stream& stream);

}  // namespace foothill
