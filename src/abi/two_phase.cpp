#include "abi/two_phase.h"

#include "abi/descriptors.h"
#include "abi/executors.h"
#include "abi/guard.h"
#include "abi/streams.h"
#include "base/log.h"
#include "plan/plan.h"
#include "runtime/stream.h"

namespace foothill::abi {
namespace {

using namespace ops;

class AclnnArguments final : public Arguments {
 public:
  AclnnArguments(const Operator& op, const RawArgument* raw, Plan& plan)
      : parameter_(op.parameters.data()), raw_(raw), plan_(plan) {}

  In take(As<In>) override { return one<In, aclTensor>(); }
  Number take(As<Number>) override { return one<Number, aclScalar>(); }
  Ins take(As<Ins>) override { return list<In, aclTensorList>(); }
  Outs take(As<Outs>) override { return list<Out, aclTensorList>(); }
  Numbers take(As<Numbers>) override { return list<Number, aclScalarList>(); }
  Ints take(As<Ints>) override { return array<Ints, aclIntArray>(); }
  Bools take(As<Bools>) override { return array<Bools, aclBoolArray>(); }
  Reals take(As<Reals>) override { return array<Reals, aclFloatArray>(); }
  Int take(As<Int>) override { return {next_name(), raw_++->integer}; }
  Real take(As<Real>) override { return {next_name(), raw_++->real}; }
  Flag take(As<Flag>) override { return {next_name(), raw_++->integer != 0}; }

  Out take(As<Out>) override {
    constexpr int64_t kPadding = 512;
    Out out = one<Out, aclTensor>();
    if (out.present()) output_bytes_ += bytes_of(out.dtype(), out.numel()) + kPadding;
    return out;
  }

  Text take(As<Text>) override {
    const Name name = next_name();
    const auto* letters = static_cast<const char*>(raw_++->pointer);
    return letters == nullptr ? Text(name) : Text(name, letters);
  }

  Type take(As<Type>) override {
    const bool optional = parameter_->optional;
    const Name name = next_name();
    const int code = static_cast<int>(raw_++->integer);
    return optional && code == static_cast<int>(DType::undefined) ? Type(name)
                                                                  : Type(name, dtype_from_code(code));
  }

  int64_t output_bytes() const { return output_bytes_; }

 private:
  Name next_name() { return {parameter_++->name}; }

  template <class T>
  T from_handle(Name name, const aclTensor* handle) {
    T tensor(name, plan_, live(handle, name.parameter).descriptor);
    if (tensor.present()) tensor.allow(kAllDTypes, {source_for_lack_of(tensor.dtype())});
    return tensor;
  }

  template <class T>
  T from_handle(Name name, const aclScalar* handle) {
    return {name, opdev::value_of(handle, name.parameter)};
  }

  template <class T, class Handle>
  T one() {
    const Name name = next_name();
    const auto* handle = static_cast<const Handle*>(raw_++->pointer);
    return handle == nullptr ? T(name) : from_handle<T>(name, handle);
  }

  template <class T, class Handle>
  List<T> list() {
    const Name name = next_name();
    const auto* handle = static_cast<const Handle*>(raw_++->pointer);
    if (handle == nullptr) return List<T>(name);
    std::vector<T> items;
    const auto& elements = live(handle, name.parameter).values;
    items.reserve(elements.size());
    for (const auto* element : elements) {
      const Name place{name.parameter, static_cast<int>(items.size())};
      if (element == nullptr) fail(Status::null_parameter, "{} is null.", place);
      items.push_back(from_handle<T>(place, element));
    }
    return {name, std::move(items)};
  }

  template <class T, class Handle>
  T array() {
    const Name name = next_name();
    const auto* handle = static_cast<const Handle*>(raw_++->pointer);
    return handle == nullptr ? T(name) : T(name, live(handle, name.parameter).values);
  }

  const Parameter* parameter_;
  const RawArgument* raw_;
  Plan& plan_;
  int64_t output_bytes_ = 0;
};

// Nulls are refused before anything else is looked at, as on the chip.
void refuse_nulls(const Operator& op, const RawArgument* raw) {
  for (const Parameter& parameter : op.parameters) {
    if (parameter.role != Parameter::Role::attribute && !parameter.optional && raw->pointer == nullptr) {
      fail(Status::null_parameter, "{} is null.", parameter.name);
    }
    ++raw;
  }
}

}  // namespace

int32_t phase_one(const Operator& op, std::initializer_list<RawArgument> arguments, uint64_t* workspace_size,
                  aclOpExecutor** executor, WorkspaceSize size) noexcept {
  return guard_operator(op.name, [&](const std::shared_ptr<Call>& call) {
    log_line(LogLevel::info, "call {}", op.name);
    refuse_nulls(op, arguments.begin());
    if (workspace_size == nullptr) fail(Status::null_parameter, "workspaceSize is null.");
    if (executor == nullptr) fail(Status::null_parameter, "executor is null.");
    Executable executable{.compute = {.operator_name = op.name}, .call = call};
    Plan plan(executable);
    AclnnArguments typed(op, arguments.begin(), plan);
    op.body(typed);
    plan.finish();
    const int64_t bytes =
        executable.workspace.bytes + (size == WorkspaceSize::most ? typed.output_bytes() : 0);
    *executor = add_executor(std::move(executable));
    *workspace_size = bytes;
  });
}

int32_t phase_two(std::string_view name, void* workspace, uint64_t workspace_size, aclOpExecutor* executor,
                  void* stream) noexcept {
  return guard(name, [&] {
    Executable executable = take_executor(executor);
    submit(std::move(executable), static_cast<std::byte*>(workspace), workspace_size, *stream_of(stream));
    // llama.cpp converts its weights on the null stream and never waits, as a card is done long before.
    // It is no synchronization: the checker still sees the missing wait, and a fault stays for a real one.
    if (stream == nullptr && name == "aclnnTransMatmulWeight") {
      const auto queue = stream_of(stream);
      queue->wait_for(queue->tail());
    }
  });
}

}  // namespace foothill::abi
