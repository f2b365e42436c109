#include "comm/communicator.h"

#include "base/host/per_process.h"
#include "comm/session.h"
#include "runtime/graph/capture.h"
#include "runtime/memory/allocation_refs.h"

namespace foothill::comm {
namespace {

// HCCL's own calls. The launch's operands are the buffers that they write.
class HcclCalls final : public CommunicatorStep {
 public:
  HcclCalls(std::shared_ptr<Communicator> communicator, std::vector<Operation> operations)
      : CommunicatorStep(std::move(communicator)), operations_(std::move(operations)) {}

  void run(const Launch& /*launch*/) const override { communicator().run(operations_); }

 private:
  std::vector<Operation> operations_;
};

void add_buffers(runtime::AllocationRefs& refs, const Operation& operation, Call* call) {
  const auto add = [&](const View& view, std::string_view name, Access access) {
    refs.add(view.extent(), name, Status::runtime_invalid_argument);
    if (call != nullptr) call->add(name, view, access);
  };
  for (const View& view : operation.reads()) add(view, operation.source_name(), Access::read);
  for (const View& view : operation.writes()) add(view, operation.target_name(), Access::write);
}

}  // namespace

Communicator::Communicator(const Root& root, uint32_t ranks, uint32_t rank, runtime::Device& device,
                           std::string name)
    : ranks_(ranks),
      rank_(rank),
      device_(device),
      name_(name.empty() ? text("group_{:016x}", root.id) : std::move(name)),
      session_(std::make_unique<Session>(root, ranks, rank)) {}

Communicator::~Communicator() = default;

void Communicator::check(const runtime::Stream& stream) const {
  if (&stream.device() != &device_) {
    refuse_runtime_call("The stream is on device {}, but the communicator was made on device {}.",
                        stream.device().id(), device_.id());
  }
}

void Communicator::check(const runtime::Stream& stream, const Operation& operation) const {
  check(stream);
  check_operation(operation);
  runtime::AllocationRefs refs;
  add_buffers(refs, operation, nullptr);
}

Task Communicator::task_of(std::string_view name, std::vector<Operation> operations,
                           const std::shared_ptr<Call>& call) {
  check_self_transfers(operations, rank_);
  runtime::AllocationRefs refs;
  Launch launch{.primitive = Collective::kName};
  for (const Operation& operation : operations) {
    add_buffers(refs, operation, call.get());
    for (const View& view : operation.writes()) launch.operands.push_back({view, Access::write});
  }
  launch.attributes = Collective{std::make_shared<HcclCalls>(shared_from_this(), std::move(operations))};
  return {.work = Compute{name, {std::move(launch)}}, .keep_alive = std::move(refs).release(), .call = call};
}

void Communicator::submit(runtime::Stream& stream, Task task) {
  // In a graph, only its own events order them.
  if (runtime::Capture::of(stream)) return stream.submit(std::move(task));
  const std::lock_guard lock(submitting_);
  if (latest_.stream) stream.follow(latest_);
  stream.submit(std::move(task));
  latest_ = stream.mark();
}

void Communicator::run(std::span<const Operation> operations) {
  const std::lock_guard lock(running_);
  repeat_failure();
  if (!session_) refuse_runtime_call("Its communicator has been destroyed.");
  try {
    session_->run(operations);
  } catch (const Error& error) {
    fail_permanently(error);
    throw;
  } catch (const std::bad_alloc&) {
    fail_permanently(Error(Status::out_of_memory, text("The host of rank {} has no memory left.", rank_)));
    throw;
  }
}

void Communicator::abort(std::string_view operator_name, std::string_view cause) {
  const std::lock_guard lock(running_);
  if (session_)
    fail_permanently(Error(Status::rank_lost, text("Rank {} failed in {}: {}", rank_, operator_name, cause)));
}

void Communicator::fail_permanently(const Error& error) {
  std::exchange(session_, nullptr)->abort(error);
  const std::lock_guard failing(failing_);
  failure_ = error;
}

void Communicator::repeat_failure() const {
  const std::lock_guard lock(failing_);
  if (failure_) throw Error(*failure_);
}

void Communicator::close() {
  const std::lock_guard lock(submitting_);
  if (const runtime::Mark latest = std::exchange(latest_, {}); latest.stream) {
    latest.stream->wait_for(latest.position);
  }
  const std::lock_guard running(running_);
  session_.reset();
}

void CommunicatorStep::submit(runtime::Stream& stream, Task task) const {
  communicator_->check(stream);
  communicator_->submit(stream, std::move(task));
}

runtime::HandleTable<Communicator>& communicators() {
  return per_process<runtime::HandleTable<Communicator>>();
}

}  // namespace foothill::comm
