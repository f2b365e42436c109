// What stands behind aclOpExecutor handles.
#pragma once

#include <mutex>

#include "abi/compat/task_queue.h"
#include "opdev/recorder.h"
#include "ops/core/executor.h"

namespace foothill::abi {

struct ExecutorEntry {
  static constexpr std::string_view kNoun = "executor";

  // An author's recording ends when this is first asked for.
  ops::Executor& executor();

  std::mutex mutex;
  std::optional<ops::Executor> planned;
  std::unique_ptr<opdev::Recorder> recorder;  // if an author's operator made it
  std::optional<QueueTicket> ticket;          // until the first launch
};

aclOpExecutor* add_executor(std::shared_ptr<ExecutorEntry> entry);
std::shared_ptr<ExecutorEntry> find_executor(aclOpExecutor* executor);
// Ends the handle.
void remove_executor(aclOpExecutor* executor);

// An executor that an author's operator is still to record into.
aclOpExecutor* open_executor(std::string_view function);
opdev::Recorder& recorder_of(aclOpExecutor* executor);

}  // namespace foothill::abi
