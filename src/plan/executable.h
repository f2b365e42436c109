// A finished plan. It holds copies of all its attributes, and names the caller's tensors by slot.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/task.h"
#include "runtime/memory/allocation_refs.h"

namespace foothill {

namespace runtime {
class Stream;
}

// One of the caller's tensors, and where the plan takes it to lie.
struct ArgumentSlot {
  const char* parameter;
  uint64_t tensor_id;
  DType dtype;
  std::byte* base;   // no_address() if it has none yet
  ByteRange extent;  // of all that the plan may touch

  void cover(ByteRange range);
  ByteRange extent_at(const std::byte* address) const;
  // Refuses a tensor at `address` that is misaligned, or whose `range` is not in one device allocation.
  void check(const std::byte* address, ByteRange range, runtime::AllocationRefs& refs) const;
};

struct Workspace {
  int64_t bytes = 0;
  std::vector<int64_t> offsets;  // of each temporary
};

struct Executable {
  Compute compute;
  std::vector<ArgumentSlot> arguments;
  Workspace workspace;
  std::vector<std::shared_ptr<const void>> owned_memory;
  bool is_prepared = false;
  // False if it holds tables, large constants or one call's state, and so suits no cache.
  bool is_shareable = true;

  // These two belong to one run, at the slots' addresses.
  runtime::AllocationRefs refs;
  std::shared_ptr<Call> call;  // null if nobody observes
};

// Whether fp16 results saturate on the stream's device, which changes the launches.
bool saturates_on(const runtime::Stream& stream);

// Chooses and prepares each launch's kernel. Copies of the result share that work.
Executable prepared(Executable executable, bool saturates);

// Queues the work on the caller's workspace of `size` bytes, preparing it first if need be. A workspace that
// overlaps an argument is left alone, and one of its own is used.
void submit(Executable&& executable, std::byte* workspace, uint64_t size, runtime::Stream& stream);

// The same on a workspace of its own.
void submit(Executable&& executable, runtime::Stream& stream);

// Refuses a workspace that is missing, misaligned or smaller than `needed`.
void check_workspace(const std::byte* workspace, uint64_t size, uint64_t needed);

}  // namespace foothill
