#include "abi/executors.h"

#include "base/host/per_process.h"
#include "runtime/handles.h"

namespace foothill::abi {
namespace {

auto& executors() { return per_process<runtime::HandleTable<ExecutorEntry>>(); }

std::shared_ptr<ExecutorEntry> expect_live(aclOpExecutor* handle, std::shared_ptr<ExecutorEntry> found) {
  if (handle == nullptr) fail(Status::null_parameter, "executor is null.");
  require(found != nullptr,
          "executor is not live: each can be launched or destroyed only once, unless it is made repeatable.");
  return found;
}

}  // namespace

ops::Executor& ExecutorEntry::executor() { return planned ? *planned : planned.emplace(recorder->release()); }

aclOpExecutor* add_executor(std::shared_ptr<ExecutorEntry> entry) {
  return static_cast<aclOpExecutor*>(executors().add(std::move(entry)));
}

std::shared_ptr<ExecutorEntry> find_executor(aclOpExecutor* executor) {
  return expect_live(executor, executors().find(executor));
}

void remove_executor(aclOpExecutor* executor) { expect_live(executor, executors().try_remove(executor)); }

aclOpExecutor* open_executor(std::string_view function) {
  auto entry = std::make_shared<ExecutorEntry>();
  entry->recorder = std::make_unique<opdev::Recorder>(function);
  return add_executor(std::move(entry));
}

opdev::Recorder& recorder_of(aclOpExecutor* executor) {
  opdev::Recorder* recorder = find_executor(executor)->recorder.get();
  require(recorder != nullptr, "executor does not come from CREATE_EXECUTOR.");
  return *recorder;
}

}  // namespace foothill::abi
