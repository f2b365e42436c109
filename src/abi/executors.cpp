#include "abi/executors.h"

#include <pthread.h>

#include <mutex>
#include <unordered_map>

#include "abi/client_queue.h"
#include "opdev/recorder.h"

namespace foothill::abi {
namespace {

struct Waiting {
  Executable executable;
  std::unique_ptr<opdev::Recorder> recorder;  // if an author's operator made it
  QueueTicket ticket;
};

class Executors {
 public:
  static Executors& instance() {
    static auto& executors = *new Executors;
    return executors;
  }

  aclOpExecutor* add(Waiting&& waiting) {
    const std::lock_guard lock(mutex_);
    waiting_.emplace(++last_, std::move(waiting));
    return reinterpret_cast<aclOpExecutor*>(last_);
  }

  opdev::Recorder* recorder(aclOpExecutor* handle) {
    const std::lock_guard lock(mutex_);
    return find(handle)->second.recorder.get();
  }

  auto remove(aclOpExecutor* handle) {
    const std::lock_guard lock(mutex_);
    return waiting_.extract(find(handle));
  }

 private:
  using Table = std::unordered_map<uintptr_t, Waiting>;

  Executors() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  Table::iterator find(aclOpExecutor* handle) {
    if (handle == nullptr) fail(Status::null_parameter, "executor is null.");
    const auto found = waiting_.find(reinterpret_cast<uintptr_t>(handle));
    require(found != waiting_.end(), "executor is not live: each can be launched or destroyed only once.");
    return found;
  }

  std::mutex mutex_;
  Table waiting_;
  uintptr_t last_ = uintptr_t{0xF007} << 48;
};

}  // namespace

aclOpExecutor* add_executor(Executable&& executable) {
  const QueueTicket ticket(executable.compute);
  return Executors::instance().add({.executable = std::move(executable), .ticket = ticket});
}

aclOpExecutor* open_executor(std::string_view function) {
  return Executors::instance().add({.recorder = std::make_unique<opdev::Recorder>(function)});
}

opdev::Recorder& recorder_of(aclOpExecutor* executor) {
  opdev::Recorder* recorder = Executors::instance().recorder(executor);
  require(recorder != nullptr, "executor does not come from CREATE_EXECUTOR.");
  return *recorder;
}

Executable take_executor(aclOpExecutor* executor) {
  const auto node = Executors::instance().remove(executor);
  Waiting& waiting = node.mapped();
  waiting.ticket.note_launch();
  return waiting.recorder ? waiting.recorder->release() : std::move(waiting.executable);
}

void discard_executor(aclOpExecutor* executor) { Executors::instance().remove(executor); }

}  // namespace foothill::abi
