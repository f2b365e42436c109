#include "runtime/stream_values.h"

#include <unordered_map>

#include "base/per_process.h"
#include "device/backend.h"
#include "runtime/pins.h"
#include "runtime/signal.h"

namespace foothill::runtime {
namespace {

// A copy or an operator may write the word too, and tells nobody.
constexpr std::chrono::milliseconds kGlance{10};

struct Write {
  uint64_t value;
  std::shared_ptr<const Moment> moment;
};

struct Words {
  std::mutex mutex;
  std::condition_variable written;
  std::unordered_map<void*, Write> last_submitted;  // only for observers
};

struct Word {
  explicit Word(void* address) : address(static_cast<std::byte*>(address)) {
    if (address == nullptr) fail(Status::invalid_argument, "devAddr is null.");
    Pins pins;
    pins.add(ByteRange::at(address, sizeof(uint64_t)), "devAddr", Status::runtime_invalid_argument);
    keep_alive = std::move(pins).release();
  }

  uint64_t read() const {
    uint64_t value = 0;
    backend().copy(reinterpret_cast<std::byte*>(&value), address, sizeof value);
    return value;
  }
  void write(uint64_t value) const {
    backend().copy(address, reinterpret_cast<const std::byte*>(&value), sizeof value);
  }

  std::byte* address;
  std::vector<std::shared_ptr<const void>> keep_alive;
};

bool is_observed(const Stream& stream) { return !observers().empty() && !stream.diversion(); }

}  // namespace

void write_value(Stream& stream, void* address, uint64_t value) {
  Words& words = per_process<Words>();
  stream.call({.body = [&words, word = Word(address), value] {
    const std::lock_guard lock(words.mutex);
    word.write(value);
    words.written.notify_all();
  }});
  if (!is_observed(stream)) return;
  Write write{value, stream.mark().moment};
  const std::lock_guard lock(words.mutex);
  words.last_submitted[address] = std::move(write);
}

void wait_for_value(Stream& stream, void* address, uint64_t value) {
  Words& words = per_process<Words>();
  const auto wait = [&words, word = Word(address), value] {
    const Clock::time_point end = Clock::now() + Signal::kPatience;
    std::unique_lock lock(words.mutex);
    while (word.read() != value) {
      if (Clock::now() > end) Signal::give_up();
      words.written.wait_for(lock, kGlance);
    }
  };
  if (is_observed(stream)) {
    std::unique_lock lock(words.mutex);
    const Write last = words.last_submitted[address];
    lock.unlock();
    if (last.moment && last.value == value) notify(&Observer::awaited, stream.id(), *last.moment);
  }
  stream.call({.body = wait, .name = "A wait"});
}

}  // namespace foothill::runtime
