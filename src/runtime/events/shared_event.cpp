// A process keeps all its events in one shared table. Records end in order only within a stream, so each
// stream that has one under way takes a lane of the event's slot.
#include "runtime/events/shared_event.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <map>

#include "base/host/per_process.h"

namespace foothill::runtime {
namespace {

constexpr std::string_view kKind = "events";
constexpr size_t kSlots = 65536;
constexpr int kStreamBits = 10;

struct Claim {
  uint32_t owner;  // a process, and the low bits of a stream's number
  uint32_t issued;
};

struct Lane {
  std::atomic<Claim> claim;
  std::atomic<uint32_t> completed;
};

}  // namespace

struct SharedEvent::Slot {
  std::atomic<uint32_t> users;
  std::atomic<uint32_t> generation;
  std::atomic<Record> latest;
  std::array<Lane, 7> lanes;
};

namespace {

using Slot = SharedEvent::Slot;
static_assert(std::atomic<Claim>::is_always_lock_free &&
              std::atomic<SharedEvent::Record>::is_always_lock_free);

std::shared_ptr<Slot> slots_of(const SharedFile& file) {
  return std::reinterpret_pointer_cast<Slot>(file.map(kSlots * sizeof(Slot)));
}

struct Tables {
  std::mutex mutex;
  std::optional<SharedFile> own_file;
  std::shared_ptr<Slot> own;
  std::map<SharedFile::Ticket, std::weak_ptr<Slot>> opened;
};

// A process that has ended, but has not been waited for, still takes signals.
bool is_running(uint32_t process) {
  std::error_code error;
  return !std::filesystem::read_symlink(text("/proc/{}/exe", process), error).empty();
}

bool has_passed(uint32_t completed, uint32_t serial) { return static_cast<int32_t>(completed - serial) >= 0; }

void complete(Lane& lane, uint32_t serial) {
  uint32_t completed = lane.completed;
  while (!has_passed(completed, serial) && !lane.completed.compare_exchange_weak(completed, serial)) {
  }
  syscall(SYS_futex, &lane.completed, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

SharedEvent::Record claim_lane(Slot& slot, uint32_t owner) {
  for (uint32_t index = 0; index < slot.lanes.size(); ++index) {
    Lane& lane = slot.lanes[index];
    for (Claim claim = lane.claim; claim.owner == owner || claim.issued == lane.completed;) {
      if (lane.claim.compare_exchange_weak(claim, {owner, claim.issued + 1}))
        return {index + 1, claim.issued + 1};
    }
  }
  not_built("A shared event with records under way on more than {} streams", slot.lanes.size());
}

}  // namespace

SharedEvent::SharedEvent() {
  Tables& tables = per_process<Tables>();
  const std::lock_guard lock(tables.mutex);
  if (!tables.own) tables.own = slots_of(tables.own_file.emplace(kKind, kSlots * sizeof(Slot)));
  const std::span slots(tables.own.get(), kSlots);
  const auto free = std::ranges::find_if(slots, [](const Slot& slot) { return slot.users == 0; });
  if (free == slots.end()) not_built("More than {} shared events at once", kSlots);
  name_ = {.table = tables.own_file->ticket(),
           .slot = static_cast<uint32_t>(free - slots.begin()),
           .generation = ++free->generation};
  free->latest = Record{};
  free->users = 1;
  slot_ = {tables.own, &*free};
}

SharedEvent::SharedEvent(const Name& name) : name_(name) {
  if (name.slot >= kSlots) refuse_runtime_call("The handle is not from aclrtIpcGetEventHandle.");
  Tables& tables = per_process<Tables>();
  const std::lock_guard lock(tables.mutex);
  std::erase_if(tables.opened, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Slot> table = tables.opened[name.table].lock();
  if (!table) tables.opened[name.table] = table = slots_of(SharedFile(kKind, name.table));
  slot_ = {table, table.get() + name.slot};
  uint32_t users = slot_->users;
  while (users != 0 && !slot_->users.compare_exchange_weak(users, users + 1)) {
  }
  if (users != 0 && slot_->generation == name.generation) return;
  if (users != 0) --slot_->users;
  refuse_runtime_call("The event has been destroyed.");
}

SharedEvent::~SharedEvent() { --slot_->users; }

SharedEvent::Record SharedEvent::record(Stream& stream) {
  const Record record = claim_lane(*slot_, getpid() << kStreamBits | stream.id().number % (1 << kStreamBits));
  const auto reach = [self = shared_from_this(), record] {
    complete(self->slot_->lanes[record.lane - 1], record.serial);
  };
  if (stream.reached(stream.tail())) {
    reach();
  } else {
    stream.call({.body = reach, .name = "A record of an event", .activity = Activity::computing});
  }
  slot_->latest = record;
  return record;
}

SharedEvent::Record SharedEvent::latest() const { return slot_->latest; }

bool SharedEvent::is_complete(Record record) const {
  return record.lane == 0 || has_passed(slot_->lanes.at(record.lane - 1).completed, record.serial);
}

bool SharedEvent::wait(Record record, Deadline deadline) const {
  constexpr timespec kInterval{.tv_nsec = 20'000'000};
  const Stream* const stream = Stream::served_by_this_thread();
  while (!is_complete(record)) {
    if (stream != nullptr && stream->is_abandoning()) return false;
    if (deadline && Clock::now() >= *deadline) return false;
    Lane& lane = slot_->lanes[record.lane - 1];
    const uint32_t completed = lane.completed;
    if (has_passed(completed, record.serial)) break;
    if (syscall(SYS_futex, &lane.completed, FUTEX_WAIT, completed, &kInterval, nullptr, 0) == 0) continue;
    if (const uint32_t process = lane.claim.load().owner >> kStreamBits;
        !is_running(process) && !is_complete(record))
      fail(Status::rank_lost, "Process {} recorded the event, and ended before it was reached.", process);
  }
  return true;
}

}  // namespace foothill::runtime
