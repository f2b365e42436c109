#include "runtime/events/stream_values.h"

#include <unordered_map>

#include "base/host/per_process.h"
#include "device/backend.h"
#include "runtime/events/external_wait.h"
#include "runtime/memory/allocation_refs.h"
#include "runtime/memory/in_use.h"

namespace foothill::runtime {
namespace {

struct Write {
  uint64_t value;
  std::shared_ptr<const EventRecord> moment;
};

struct Words {
  Gate gate;
  std::unordered_map<void*, QueuePosition> written_at;  // under the gate's lock
  std::mutex mutex;
  std::unordered_map<void*, Write> last_submitted;  // only for observers
};

struct Word {
  explicit Word(void* address) : address(static_cast<std::byte*>(address)) {
    if (address == nullptr) fail(Status::invalid_argument, "devAddr is null.");
    AllocationRefs refs;
    refs.add(ByteRange::at(address, sizeof(uint64_t)), "devAddr", Status::runtime_invalid_argument);
    keep_alive = std::move(refs).release();
  }

  uint64_t read() const {
    uint64_t value = 0;
    backend().copy(reinterpret_cast<std::byte*>(&value), address, sizeof value);
    return value;
  }
  void write(uint64_t value) const {
    const MemoryInUse in_use;
    backend().copy(address, reinterpret_cast<const std::byte*>(&value), sizeof value);
  }

  std::byte* address;
  std::vector<std::shared_ptr<const void>> keep_alive;
};

bool is_observed(const Stream& stream) { return !observers().empty() && !stream.capture_sink(); }

}  // namespace

void write_value(Stream& stream, void* address, uint64_t value) {
  Words& words = per_process<Words>();
  stream.call({.body =
                   [&words, word = Word(address), value] {
                     words.gate.change([&] {
                       words.written_at[word.address] = Stream::served_by_this_thread()->running();
                       word.write(value);
                     });
                   },
               .name = "A write of a value",
               .activity = Activity::computing});
  if (!is_observed(stream)) return;
  Write write{value, stream.mark().moment};
  const std::lock_guard lock(words.mutex);
  words.last_submitted[address] = std::move(write);
}

void wait_for_value(Stream& stream, void* address, uint64_t value) {
  Words& words = per_process<Words>();
  const auto wait = [&words, word = Word(address), value] {
    words.gate.wait([&] {
      if (word.read() != value) return false;
      if (const auto writer = words.written_at.find(word.address); writer != words.written_at.end()) {
        faults().pass_on(writer->second, Stream::served_by_this_thread()->running());
      }
      return true;
    });
  };
  if (is_observed(stream)) {
    std::unique_lock lock(words.mutex);
    const Write last = words.last_submitted[address];
    lock.unlock();
    if (last.moment && last.value == value) notify(&Observer::awaited, stream.id(), *last.moment);
  }
  stream.call({.body = wait, .name = "A wait", .activity = Activity::external_wait});
}

}  // namespace foothill::runtime
