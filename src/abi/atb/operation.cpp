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
#include "plan/executable.h"
#include "plan/plan.h"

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

// It keeps the stream of its first phase: while capturing, torch_npu's queue runs the second one later.
struct Prepared {
  Executable executable;
  void* stream = nullptr;
  std::vector<Given> tensors;
};

int32_t prepare(std::string_view name, FunctionRef<std::vector<Given>()> tensors,
                FunctionRef<void(Binder&)> record, const atb::Context* context, Prepared& prepared) noexcept {
  return guard_operator(name, [&](const std::shared_ptr<Call>& call) {
    log_line(LogLevel::info, "call {}", name);
    prepared = {.executable = {.compute = {.operator_name = name}, .call = call},
                .stream = pointee(context, "context").GetExecuteStream(),
                .tensors = tensors()};
    Plan plan(prepared.executable);
    Binder binder(plan, prepared.tensors);
    record(binder);
    plan.finish();
  });
}

// Callers size a workspace once and use it for any lengths, so one that is too small is done without.
void launch(Prepared& prepared, void* workspace, uint64_t size) {
  const std::shared_ptr stream = stream_of(prepared.stream);
  if (size < prepared.executable.workspace.bytes) return submit(std::move(prepared.executable), *stream);
  submit(std::move(prepared.executable), static_cast<std::byte*>(workspace), size, *stream);
}

bool same_tensor(const Given& a, const Given& b) {
  const View& view = a.descriptor.view;
  return view.dtype == b.descriptor.view.dtype && a.descriptor.format == b.descriptor.format &&
         (!view.present() || same_elements(view, b.descriptor.view));
}

class PlannedOperation final : public atb::Operation {
 public:
  explicit PlannedOperation(Recipe recipe) : recipe_(std::move(recipe)) {}

  // When Setup fails, torch_npu shows only this name, so the reason is put in front of it.
  std::string GetName() const noexcept override {
    return guard_or(std::string(), recipe_.name, [&] {
      const std::lock_guard lock(mutex_);
      return refusal_.empty() ? std::string(recipe_.name) : text("{}\n{}", refusal_, recipe_.name);
    });
  }

  atb::Status InferShape(const atb::SVector<atb::TensorDesc>& /*inputs*/,
                         atb::SVector<atb::TensorDesc>& /*outputs*/) const noexcept override {
    return atb_status(guard(recipe_.name, [] { not_built("InferShape"); }));
  }

  uint32_t GetInputNum() const override { return recipe_.inputs.size(); }
  uint32_t GetOutputNum() const override { return recipe_.outputs.size(); }

  atb::Status Setup(const atb::VariantPack& pack, uint64_t& workspace_size,
                    atb::Context* context) noexcept override {
    Prepared prepared;
    const int32_t status = prepare_pack(pack, context, prepared);
    if (status == 0) workspace_size = prepared.executable.workspace.bytes;
    guard(recipe_.name, [&] {
      const std::lock_guard lock(mutex_);
      // A thread that only asks for the workspace's size must not send another's work to its own stream.
      const bool contested = prepared_ && prepared_->stream != prepared.stream;
      prepared_.reset();
      if (status == 0 && !contested) prepared_ = std::move(prepared);
      refusal_ = status == 0 ? "" : pending_error_text();
    });
    return atb_status(status);
  }

  // It plans again unless the last Setup, which another thread may have made, left a plan for these tensors.
  atb::Status Execute(const atb::VariantPack& pack, uint8_t* workspace, uint64_t workspace_size,
                      atb::Context* context) noexcept override {
    std::optional<Prepared> prepared = take();
    const bool fits = prepared && guard_or(false, recipe_.name, [&] {
                        return std::ranges::equal(prepared->tensors, tensors_of(pack), same_tensor);
                      });
    int32_t status = fits ? 0 : prepare_pack(pack, context, prepared.emplace());
    if (status == 0) status = guard(recipe_.name, [&] { launch(*prepared, workspace, workspace_size); });
    if (status != 0) leave_fault_on(prepared->stream);
    return atb_status(status);
  }

  void keep(Prepared&& prepared) {
    const std::lock_guard lock(mutex_);
    prepared_ = std::move(prepared);
  }

  std::optional<Prepared> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(prepared_, std::nullopt);
  }

 private:
  int32_t prepare_pack(const atb::VariantPack& pack, const atb::Context* context, Prepared& prepared) const {
    return prepare(recipe_.name, [&] { return tensors_of(pack); }, recipe_.record, context, prepared);
  }

  std::vector<Given> tensors_of(const atb::VariantPack& pack) const {
    if (!recipe_.unbuilt.empty()) not_built("{}", recipe_.unbuilt);
    std::vector<Given> tensors;
    tensors.reserve(recipe_.inputs.size() + recipe_.outputs.size());
    const auto add = [&](const auto& list, const std::vector<const char*>& names, std::string_view kind) {
      require(list.size == names.size(), "There are {} {} tensors, but these parameters call for {}.",
              list.size, kind, names.size());
      const atb::Tensor* tensor = list.heap_items != nullptr ? list.heap_items : list.inline_items.data();
      for (const char* name : names) tensors.emplace_back(name, *tensor++);
    };
    add(pack.inputs, recipe_.inputs, "input");
    add(pack.outputs, recipe_.outputs, "output");
    return tensors;
  }

  // torch_npu drops the status of Execute, and would go on with an output that nothing has written.
  void leave_fault_on(void* stream) const {
    guard(recipe_.name, [&] {
      const auto body = [reason = std::string(pending_error_text())] { fault("Execute failed. {}", reason); };
      stream_of(stream)->call({.body = body, .name = recipe_.name});
    });
  }

  const Recipe recipe_;
  mutable std::mutex mutex_;
  std::optional<Prepared> prepared_;
  std::string refusal_;
};

PlannedOperation& planned(atb::Operation* operation) {
  return static_cast<PlannedOperation&>(pointee(operation, "operation"));
}

// torch_npu shows no reason when one of the C functions fails.
atb::Status aloud(int32_t status) noexcept {
  if (status != 0 && !logs(LogLevel::error)) {
    guard("write_log", [] { write_log(LogLevel::error, pending_error_text()); });
  }
  return atb_status(status);
}

}  // namespace

std::string unbuilt_mode(const char* parameter, double value, std::initializer_list<double> built) {
  if (std::ranges::find(built, value) != built.end()) return {};
  return text("The mode with {} = {}", parameter, value);
}

void Recipe::built_for(const char* member, double value, std::initializer_list<double> built) {
  if (unbuilt.empty()) unbuilt = unbuilt_mode(member, value, built);
}

atb::Status create_operation(atb::Operation** operation, FunctionRef<Recipe()> recipe) noexcept {
  return atb_status(guard("atb::CreateOperation", [&] {
    atb::Operation*& result = pointee(operation, "operation");
    result = std::make_unique<PlannedOperation>(recipe()).release();
  }));
}

atb::Status first_phase(std::string_view name, std::initializer_list<NamedTensor> tensors, FirstPhase rest,
                        FunctionRef<void(Binder&)> record) noexcept {
  const auto given = [&] {
    std::vector<Given> all;
    all.reserve(tensors.size());
    for (const auto& [parameter, handle] : tensors) all.emplace_back(parameter, handle);
    return all;
  };
  Prepared prepared;
  if (const int32_t status = prepare(name, given, record, rest.context, prepared); status != 0) {
    return aloud(status);
  }
  return aloud(guard(name, [&] {
    pointee(rest.workspace_size, "workspaceSize") = prepared.executable.workspace.bytes;
    atb::Operation*& operation = pointee(rest.operation, "operation");
    if (operation == nullptr) {
      Recipe recipe{.name = name, .unbuilt = "Giving this operation a VariantPack"};
      operation = std::make_unique<PlannedOperation>(std::move(recipe)).release();
    }
    planned(operation).keep(std::move(prepared));
  }));
}

atb::Status second_phase(std::string_view name, void* workspace, uint64_t workspace_size,
                         atb::Operation* operation) noexcept {
  return aloud(guard(name, [&] {
    std::optional<Prepared> prepared = planned(operation).take();
    require(prepared.has_value(), "Each call must follow one of {}GetWorkspaceSize.", name);
    launch(*prepared, workspace, workspace_size);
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
