#include "observe/checks/checker.h"

#include <atomic>
#include <mutex>

#include "base/host/per_process.h"
#include "observe/checks/allocation_tracker.h"
#include "observe/checks/races.h"
#include "observe/checks/uninitialized.h"
#include "observe/findings.h"
#include "observe/origin/python_frames.h"

namespace foothill::observe {
namespace {

struct State {
  std::mutex mutex;
  AllocationTracker tracker;
  Races races{tracker};
  UninitializedTracker uninitialized{tracker};
};

// Holds the lock until the end of the statement, or of its own scope.
class Locked {
 public:
  State* operator->() const { return &state_; }

 private:
  State& state_ = per_process<State>();
  const std::lock_guard<std::mutex> lock_{state_.mutex};
};

std::atomic<bool> in_use = false;

// Origins are taken before the lock.
class Checker final : public Observer {
 public:
  void failed(std::string_view entry_point, const Error& error) override {
    const auto* invalid_access = dynamic_cast<const InvalidAccess*>(&error);
    if (invalid_access == nullptr) return;
    const Origin origin = current_origin();
    Locked()->tracker.explain(entry_point, *invalid_access, origin);
  }

  void allocated(const Allocation& allocation) override {
    const Origin origin = current_origin();
    const Locked state;
    in_use = true;
    state->tracker.allocate(allocation, origin);
    // A physical block keeps its contents from one mapping to the next, and the host writes pinned memory.
    allocation.kind == MemoryKind::device ? state->uninitialized.allocate(allocation.range, origin)
                                          : state->uninitialized.forget(allocation.range);
  }

  void freed(const Allocation& allocation) override {
    const Origin origin = current_origin();
    const Locked state;
    state->races.free(allocation, origin);
    state->tracker.free(allocation.range, origin);
    state->uninitialized.forget(allocation.range);
  }

  void block_taken(ByteRange block) override {
    const Origin origin = current_origin();
    const Locked state;
    state->tracker.take_block(block, origin);
    state->uninitialized.allocate(block, origin);
  }

  void block_returned(uintptr_t address) override {
    const Origin origin = current_origin();
    Locked()->tracker.return_block(address, origin);
  }

  void peer_access_set(int device, int peer, bool enabled) override {
    Locked()->tracker.set_peer_access(device, peer, enabled);
  }

  void submitted(StreamId stream, const Task& task) override {
    if (!task.call) return;
    const Locked state;
    if (task.replayed) {
      state->tracker.check_still_allocated(*task.call);
      state->uninitialized.note_writes(*task.call);
    } else {
      check_memory(state, stream, task);
      state->uninitialized.submit(task);
    }
    state->races.submit(stream, *task.call);
  }

  // A graph's inputs may be filled after it is captured, and it owns the blocks that the client returns.
  void stored(StreamId stream, const Task& task) override {
    if (!task.call) return;
    const Locked state;
    check_memory(state, stream, task);
    state->uninitialized.note_writes(*task.call);
  }

  // Foothill's own gap is no fault of the program's.
  void faulted(const Call& call, const std::exception& cause) override {
    const auto* error = dynamic_cast<const Error*>(&cause);
    if (error != nullptr && error->status() == Status::not_built) return;
    const bool is_index = dynamic_cast<const BadIndex*>(&cause) != nullptr;
    report(
        {.check = is_index ? Check::bounds : Check::fault,
         .message = text("{} failed as it ran. {}", call.name, cause.what()),
         .party = party_of(call),
         .advice = text("{} Only a later wait reports this, and until then the call's results are undefined.",
                        is_index ? "Keep each index within its axis." : "Check what the call is given.")});
  }

  void recorded(EventRecord& moment) override { Locked()->races.record(moment); }
  void awaited(StreamId stream, const EventRecord& moment) override { Locked()->races.await(stream, moment); }
  void reached(const EventRecord& moment) override { Locked()->races.reach(moment); }
  void synchronized(StreamId stream) override { Locked()->races.synchronize(stream); }

 private:
  static void check_memory(const Locked& state, StreamId stream, const Task& task) {
    state->tracker.check_blocks(*task.call);
    const bool is_copy =
        std::holds_alternative<Transfer>(task.work) || std::holds_alternative<Memset>(task.work);
    if (!is_copy) state->tracker.check_devices(*task.call, stream.device);
  }
};

// Runs after the program's own static destructors, which may free memory. Python frees nothing at exit.
[[gnu::destructor]] void check_leaks() {
  if (in_use && wanted(Check::leak) && !has_python() && !checker()->stopped) Locked()->tracker.check_leaks();
}

}  // namespace

Observer* checker() {
  static auto& instance = *new Checker;
  for (const Check check : {Check::bounds, Check::freed, Check::uninitialized, Check::race,
                            Check::wrong_device, Check::host_access, Check::leak, Check::fault}) {
    if (wanted(check)) return &instance;
  }
  return nullptr;
}

void report_host_access(uintptr_t address) {
  const Origin origin = current_origin();
  const Locked state;
  const Region* region = state->tracker.region_at(address);
  report({.check = Check::host_access,
          .message =
              text("The host touched device memory at {:#x}. That ends the process, as it does with a card.",
                   address),
          .party = {.origin = origin},
          .other_did = region == nullptr ? "" : "allocated",
          .other = {.origin = region == nullptr ? nullptr : region->allocated_at},
          .advice = "Copy it to the host first, with tensor.cpu() or aclrtMemcpy."});
}

}  // namespace foothill::observe
