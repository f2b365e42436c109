#include "comm/group.h"

#include <algorithm>

namespace foothill::comm {
namespace {

struct Pending {
  std::string_view name;
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<runtime::Stream> stream;
  std::vector<Operation> operations;
  std::shared_ptr<Call> call;
};

struct Group {
  int depth = 0;
  std::vector<Pending> collectives;
  std::vector<Pending> batches;  // one for each communicator and stream
};

thread_local Group group;

void add_to_batch(const Pending& call) {
  constexpr std::string_view kName = "HcclBatchSendRecv";
  const auto batch = std::ranges::find_if(group.batches, [&](const Pending& other) {
    return other.communicator == call.communicator && other.stream == call.stream;
  });
  if (batch == group.batches.end()) {
    group.batches.push_back({.name = kName,
                             .communicator = call.communicator,
                             .stream = call.stream,
                             .operations = call.operations,
                             .call = observed_call(kName)});
  } else {
    batch->operations.insert(batch->operations.end(), call.operations.begin(), call.operations.end());
  }
}

// Queues nothing unless all is well.
void submit(std::span<Pending> calls) {
  std::vector<Task> tasks;
  for (Pending& call : calls) {
    tasks.push_back(call.communicator->task_of(call.name, std::move(call.operations), call.call));
  }
  for (size_t index = 0; index < calls.size(); ++index) {
    calls[index].communicator->submit(*calls[index].stream, std::move(tasks[index]));
  }
}

}  // namespace

void start_group() { ++group.depth; }

void end_group() {
  if (group.depth == 0) refuse_runtime_call("This thread has no HcclGroupStart to end.");
  if (--group.depth > 0) return;
  Group ended = std::exchange(group, {});
  std::ranges::move(ended.batches, std::back_inserter(ended.collectives));
  submit(ended.collectives);
}

void issue(std::string_view name, const std::shared_ptr<Communicator>& communicator,
           const std::shared_ptr<runtime::Stream>& stream, std::vector<Operation> operations,
           const std::shared_ptr<Call>& call) {
  if (operations.empty()) return;
  for (const Operation& operation : operations) communicator->check(*stream, operation);
  Pending pending{.name = name,
                  .communicator = communicator,
                  .stream = stream,
                  .operations = std::move(operations),
                  .call = call};
  if (group.depth == 0) return submit({&pending, 1});
  if (!pending.operations.front().is_collective()) return add_to_batch(pending);
  group.collectives.push_back(std::move(pending));
}

}  // namespace foothill::comm
