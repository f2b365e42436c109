// Flags between a core's pipes, and signals between cores.
#include <bit>

#include "kernel/ascendc/core.h"

namespace foothill::ascendc::inline v1 {
namespace {

// The first member of a key in Grid::signals. The others are a core and an id.
enum Box : int64_t { kReceived, kBlockEvent, kSent };

constexpr int kCrossCoreFlags = 16;
constexpr int kSyncAllFlag = kCrossCoreFlags;

Core::Flag& flag_of(Core& core, Pipe from, Pipe to, int id) {
  core.require(id >= 0 && id < kEvents, "Its event id is {}, but must be from 0 to {}.", id, kEvents - 1);
  return core.state.flags[flag_number(from, to, id)];
}

// Ends the core's epoch.
CoreClock signal_of(Core& core) {
  core.require(core.grid.scheduler != nullptr,
               "It lies in another source file than its kernel, which is not built in Foothill.");
  if (!core.checker) return {};
  CoreClock clock = core.clock;
  ++core.clock[core.number];
  return clock;
}

template <class Belongs>
std::vector<int64_t> cores_where(const Grid& grid, const Belongs& belongs) {
  std::vector<int64_t> cores;
  for (int64_t core = 0; core < grid.cores(); ++core) {
    if (belongs(core)) cores.push_back(core);
  }
  return cores;
}

// Once each of the senders has sent, each receiver gets one signal.
void send(Core& core, int mode, int id, const std::vector<int64_t>& senders,
          const std::vector<int64_t>& receivers) {
  const auto sent_by = [&](int64_t sender) -> Signals& {
    return core.grid.signals[{kSent + mode, sender, id}];
  };
  sent_by(core.number).push_back(signal_of(core));
  // Cores mostly arrive in order, so the last is the likeliest to be missing.
  if (std::any_of(senders.rbegin(), senders.rend(), [&](int64_t sender) { return sent_by(sender).empty(); }))
    return;
  CoreClock all;
  for (const int64_t sender : senders) {
    join(all, sent_by(sender).front());
    sent_by(sender).pop_front();
  }
  for (const int64_t receiver : receivers) core.grid.signals[{kReceived, receiver, id}].push_back(all);
}

void receive(Core& core, Signals& signals, std::string what) {
  core.require(core.grid.scheduler != nullptr,
               "It lies in another source file than its kernel, which is not built in Foothill.");
  core.wait_until([&] { return !signals.empty(); }, std::move(what));
  join(core.clock, signals.front());
  signals.pop_front();
}

}  // namespace

void set_flag(const Call& call, Pipe from, Pipe to, int id) {
  Core::enter(call, Issue::none, [&](Core& core) {
    Core::Flag& flag = flag_of(core, from, to, id);
    if (flag.count++ > 0 && core.checker) {
      core.note(KernelFinding::Kind::deadlock,
                text("sets flag {} of {}, which is still set from {}.", id,
                     event_name(flag_number(from, to, id)), describe(flag.sets.back().second->origin)),
                "A flag is one bit, so the second wait may hang. Wait for it first, or take another id.");
    }
    if (core.checker) flag.sets.emplace_back(core.checker->order.publish(from), &core.line());
  });
}

void wait_flag(const Call& call, Pipe from, Pipe to, int id) {
  Core::enter(call, Issue::none, [&](Core& core) {
    Core::Flag& flag = flag_of(core, from, to, id);
    if (flag.count-- == 0)
      core.fault(KernelFault::Kind::deadlock, text("It waits for flag {} of {}, which nothing has set.", id,
                                                   event_name(flag_number(from, to, id))));
    if (!core.checker) return;
    core.checker->order.receive(to, flag.sets.front().first);
    flag.sets.pop_front();
  });
}

void barrier(const Call& call, Pipe pipe) {
  if (Core& core = Core::expect_running(call); core.checker) core.checker->order.connect(pipe, pipe);
}

int free_event(const Call& call, Pipe from, Pipe to, bool takes) {
  return Core::enter(call, Issue::none, [&](Core& core) {
    uint8_t& taken = core.state.taken_events[flag_number(from, to, 0) / kEvents];
    const int id = std::countr_one(taken);
    core.require(id < kEvents, "All {} ids of {} are taken.", kEvents, event_name(flag_number(from, to, 0)));
    if (takes) taken |= 1 << id;
    return id;
  });
}

void release_event(Pipe from, Pipe to, int id) {
  Core::expect_running({.name = "ReleaseEventID"}).state.taken_events[flag_number(from, to, 0) / kEvents] &=
      ~(1 << (id & 7));
}

void sync_all(const Call& call, bool vector_only, int count) {
  Core::enter(call, Issue::drained, [&](Core& core) {
    const Grid& grid = core.grid;
    const auto takes_part = [&](int64_t other) {
      return !(vector_only && grid.is_cube(other)) && (count == 0 || grid.block_index(other) < count);
    };
    if (!takes_part(core.number)) return;
    const std::vector<int64_t> cores = cores_where(grid, takes_part);
    const int id = kSyncAllFlag + (vector_only ? 0 : 1);
    send(core, 0, id, cores, cores);
    receive(core, core.grid.signals[{kReceived, core.number, id}], "the other cores in SyncAll");
  });
}

void set_cross_core_flag(const Call& call, int mode, int id) {
  Core::enter(call, Issue::none, [&](Core& core) {
    core.require(id < kCrossCoreFlags, "Its flag id is {}, but must be under {}.", id, kCrossCoreFlags);
    const Grid& grid = core.grid;
    const auto cores_of_kind = [&](bool is_cube) {
      // Blocks of a vector kernel pair up, as the two vector cores beside one cube core.
      const int64_t group = grid.is_mixed ? grid.cores_per_block() : 2;
      return cores_where(grid, [&](int64_t other) {
        return grid.is_cube(other) == is_cube && (mode == 0 || other / group == core.number / group);
      });
    };
    send(core, mode, id, cores_of_kind(core.place.is_cube), cores_of_kind(core.place.is_cube != (mode == 2)));
  });
}

void wait_cross_core_flag(const Call& call, int id) {
  Core::enter(call, Issue::none, [&](Core& core) {
    core.require(id < kCrossCoreFlags, "Its flag id is {}, but must be under {}.", id, kCrossCoreFlags);
    receive(core, core.grid.signals[{kReceived, core.number, id}], text("flag {} between cores", id));
  });
}

void set_block_event(const Call& call, int block, int id) {
  Core::enter(call, Issue::drained,
              [&](Core& core) { core.grid.signals[{kBlockEvent, block, id}].push_back(signal_of(core)); });
}

void wait_block_event(const Call& call, int block, int id) {
  Core::enter(call, Issue::drained, [&](Core& core) {
    receive(core, core.grid.signals[{kBlockEvent, block, id}], text("event {} of block {}", id, block));
  });
}

}  // namespace foothill::ascendc::inline v1
