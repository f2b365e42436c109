#include "abi/atb/operation.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "abi/guard.h"
#include "abi/streams.h"
#include "base/log.h"
#include "ops/core/executor.h"

namespace foothill::abi {
namespace {

// ATB has numbers of its own.
atb::Status atb_status(int32_t status) {
  enum : atb::Status {
    kNoError = 0,
    kInvalidParam = 1,
    kInternal = 3,
    kRuntimeFailed = 4,
    kOutOfMemory = 26
  };
  switch (static_cast<Status>(status)) {
    case Status::ok: return kNoError;
    case Status::null_parameter:
    case Status::bad_parameter: return kInvalidParam;
    case Status::not_built:
    case Status::internal: return kInternal;
    case Status::out_of_memory: return kOutOfMemory;
    default: return kRuntimeFailed;
  }
}

template <class T>
T& pointee(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(Status::null_parameter, "{} is null.", name);
  return *pointer;
}

// torch_npu's threads share one context without a lock, so each sees the stream that it has set itself.
class StreamContext final : public atb::Context {
 public:
  atb::Status SetExecuteStream(void* stream) override {
    stream_ = stream;
    this_threads() = {this, stream};
    return 0;
  }
  void* GetExecuteStream() const override {
    const auto [context, stream] = this_threads();
    return context == this ? stream : stream_.load();
  }

  // Nothing here has tiling data to copy.
  atb::Status SetAsyncTilingCopyStatus(bool enable) override {
    copies_tiling_ahead_ = enable;
    return 0;
  }
  bool GetAsyncTilingCopyStatus() const override { return copies_tiling_ahead_; }

 private:
  static std::pair<const StreamContext*, void*>& this_threads() {
    thread_local std::pair<const StreamContext*, void*> choice;
    return choice;
  }

  std::atomic<void*> stream_ = nullptr;
  std::atomic<bool> copies_tiling_ahead_ = false;
};

// A call between its two phases. While capturing, torch_npu's queue runs the second later, on this stream.
struct Pending {
  std::optional<ops::Executor> executor;
  void* stream = nullptr;
};

int32_t plan(const ops::Operator& op, FunctionRef<ops::SavedArguments()> arguments,
             const atb::Context* context, Pending& pending) noexcept {
  return guard_operator(op.name, [&](const std::shared_ptr<Call>& call) {
    log_line(LogLevel::info, "call {}", op.name);
    pending.stream = pointee(context, "context").GetExecuteStream();
    pending.executor.emplace(op, arguments(), call);
  });
}

// Callers size a workspace once and use it for any lengths, so one that is too small is done without.
void launch(Pending& pending, void* workspace, uint64_t size) {
  const std::shared_ptr stream = stream_of(pending.stream);
  ops::Executor& executor = *pending.executor;
  if (size < executor.workspace_bytes()) return executor.launch(*stream);
  executor.launch(static_cast<std::byte*>(workspace), size, *stream);
}

// False if the tensors differ from those that it was planned for in more than their addresses.
bool try_rebind(Pending& pending, const ops::SavedArguments& now, const atb::Context* context) {
  const ops::SavedArguments& planned = *pending.executor->arguments();
  if (!differ_only_in_addresses(planned, now)) return false;
  for (size_t index = 0; index < now.tensors.size(); ++index) {
    const Descriptor& tensor = now.tensors[index];
    if (tensor.on_host || tensor.view.base == planned.tensors[index].view.base) continue;
    pending.executor->set_address(tensor.id, tensor.view.base);
    pending.stream = pointee(context, "context").GetExecuteStream();  // the Setup may be another thread's
  }
  return true;
}

class PlannedOperation final : public atb::Operation {
 public:
  explicit PlannedOperation(OperationParams params) : params_(std::move(params)), name_(params_.op->name) {}

  // When Setup fails, torch_npu shows only this name, so the reason is put in front of it.
  std::string GetName() const noexcept override {
    return guard_or(std::string(), name_, [&] {
      const std::lock_guard lock(mutex_);
      return refusal_.empty() ? std::string(name_) : text("{}\n{}", refusal_, name_);
    });
  }

  atb::Status InferShape(const atb::SVector<atb::TensorDesc>& /*inputs*/,
                         atb::SVector<atb::TensorDesc>& /*outputs*/) const noexcept override {
    return atb_status(guard(name_, [] { not_built("InferShape"); }));
  }

  uint32_t GetInputNum() const override { return tensors_in_pack(params_, ops::Parameter::Role::input); }
  uint32_t GetOutputNum() const override { return tensors_in_pack(params_, ops::Parameter::Role::output); }

  atb::Status Setup(const atb::VariantPack& pack, uint64_t& workspace_size,
                    atb::Context* context) noexcept override {
    Pending pending;
    const int32_t status = plan_pack(pack, context, pending);
    if (status == 0) workspace_size = pending.executor->workspace_bytes();
    guard(name_, [&] {
      const std::lock_guard lock(mutex_);
      // A thread that only asks for the workspace's size must not send another's work to its own stream.
      const bool contested = pending_.executor && pending_.stream != pending.stream;
      pending_ = status == 0 && !contested ? std::move(pending) : Pending{};
      refusal_ = status == 0 ? "" : pending_error_text();
    });
    return atb_status(status);
  }

  atb::Status Execute(const atb::VariantPack& pack, uint8_t* workspace, uint64_t workspace_size,
                      atb::Context* context) noexcept override {
    Pending pending = take();
    const bool fits = pending.executor && guard_or(false, name_, [&] {
                        refuse_surplus(params_, pack);
                        return try_rebind(pending, save_pack(params_, pack), context);
                      });
    int32_t status = fits ? 0 : plan_pack(pack, context, pending);
    if (status == 0) status = guard(name_, [&] { launch(pending, workspace, workspace_size); });
    if (status != 0) leave_fault_on(pending.stream);
    return atb_status(status);
  }

  void keep(Pending&& pending) {
    const std::lock_guard lock(mutex_);
    pending_ = std::move(pending);
  }

  Pending take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(pending_, {});
  }

 private:
  int32_t plan_pack(const atb::VariantPack& pack, const atb::Context* context, Pending& pending) const {
    const auto arguments = [&] {
      if (params_.values.empty()) not_built("Giving this operation a VariantPack");
      return save_pack(params_, pack);
    };
    const int32_t status = plan(*params_.op, arguments, context, pending);
    return status != 0 ? status : guard(name_, [&] { refuse_surplus(params_, pack); });
  }

  // torch_npu drops the status of Execute, and would go on with an output that nothing has written.
  void leave_fault_on(void* stream) const {
    guard(name_, [&] {
      const auto body = [reason = std::string(pending_error_text())] { fault("Execute failed. {}", reason); };
      stream_of(stream)->call({.body = body, .name = name_});
    });
  }

  const OperationParams params_;  // without values if a C function made it
  const std::string_view name_;
  mutable std::mutex mutex_;
  Pending pending_;
  std::string refusal_;
};

PlannedOperation& planned(atb::Operation* operation) {
  return static_cast<PlannedOperation&>(pointee(operation, "operation"));
}

// torch_npu shows no reason when one of the C functions fails.
atb::Status logged(int32_t status) noexcept {
  if (status != 0 && !logs(LogLevel::error)) {
    guard("write_log", [] { write_log(LogLevel::error, pending_error_text()); });
  }
  return atb_status(status);
}

}  // namespace

atb::Status create_operation(atb::Operation** operation, FunctionRef<OperationParams()> params) noexcept {
  return atb_status(guard("atb::CreateOperation", [&] {
    atb::Operation*& result = pointee(operation, "operation");
    result = std::make_unique<PlannedOperation>(params()).release();
  }));
}

atb::Status first_phase(const ops::Operator& op, std::initializer_list<RawArgument> arguments,
                        uint64_t* workspace_size, atb::Operation** operation,
                        atb::Context* context) noexcept {
  Pending pending;
  const auto saved = [&] { return save_function_arguments(op, arguments.begin()); };
  if (const int32_t status = plan(op, saved, context, pending); status != 0) return logged(status);
  return logged(guard(op.name, [&] {
    uint64_t& size = pointee(workspace_size, "workspaceSize");
    atb::Operation*& result = pointee(operation, "operation");
    if (result == nullptr) result = std::make_unique<PlannedOperation>(OperationParams{&op}).release();
    size = pending.executor->workspace_bytes();
    planned(result).keep(std::move(pending));
  }));
}

atb::Status second_phase(std::string_view name, void* workspace, uint64_t workspace_size,
                         atb::Operation* operation) noexcept {
  return logged(guard(name, [&] {
    Pending pending = planned(operation).take();
    require(pending.executor.has_value(), "Each call must follow one of {}GetWorkspaceSize.", name);
    launch(pending, workspace, workspace_size);
  }));
}

}  // namespace foothill::abi

using namespace foothill::abi;

atb::Status atb::CreateContext(Context** context) {
  return atb_status(guard("atb::CreateContext", [&] {
    Context*& result = pointee(context, "context");
    result = std::make_unique<StreamContext>().release();
  }));
}

atb::Status atb::DestroyContext(Context* context) {
  delete context;
  return 0;
}

atb::Status atb::DestroyOperation(Operation* operation) {
  delete operation;
  return 0;
}

uint64_t atb::Utils::GetTensorSize(const Tensor& tensor) {
  return guard_or<uint64_t>(0, "atb::Utils::GetTensorSize", [&] {
    const foothill::View view = view_of(tensor.desc, nullptr);
    return bytes_of(view.dtype, view.numel());
  });
}
