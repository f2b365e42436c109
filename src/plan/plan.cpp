#include "plan/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/settings.h"
#include "device/backend.h"
#include "device/map.h"
#include "plan/low_precision.h"
#include "plan/overlap.h"
#include "plan/passes.h"
#include "plan/records.h"

namespace foothill {
namespace {

// Why the back end cannot run the launch, or nothing.
std::string_view obstacle(const Kernel* kernel, const Launch& launch) {
  if (computes_on_low_bits(launch)) return "8- and 4-bit elements";
  return kernel == nullptr ? "this back end" : kernel->declines(launch);
}

[[noreturn]] void declined(const Launch& launch, std::string_view reason) {
  std::string dtypes;
  for (const Operand& operand : launch.operands) {
    if (operand.view.present()) dtypes += text("{}{}", dtypes.empty() ? "" : ", ", operand.view.dtype);
  }
  not_built("A {} kernel for {} (operands {})", launch.primitive, reason, dtypes);
}

}  // namespace

Plan::Plan(Executable& executable) : executable_(executable), steps_(executable.compute.launches) {
  constexpr size_t kUsualTemporaries = 8;
  temporaries_.reserve(kUsualTemporaries);
}
Plan::~Plan() = default;

Tensor Plan::adopt(const View& view, std::string_view name) {
  executable_.refs.add(view.extent(), name);
  return {this, view, kCallerMemory};
}

Tensor Plan::constant(const void* host, const Dims& shape, DType dtype) {
  check_shape(shape);
  const auto* first = static_cast<const std::byte*>(host);
  auto bytes = std::make_shared<std::vector<std::byte>>(first, first + bytes_of(dtype, shape.product()));
  executable_.owned_memory.push_back(bytes);
  return {this, View::dense(bytes->data(), shape, dtype), kCallerMemory};
}

Tensor Plan::full(const Dims& shape, const Scalar& value, DType dtype) {
  Tensor literal(this, {.dtype = dtype}, Tensor::kLiteral);
  // E8M0 has no zero. As in PyTorch, filling with zero clears its bits, which gives the least value.
  literal.literal_ = dtype == DType::f8e8m0 && value.is_zero() ? 0x1p-127 : value;
  return literal.broadcast(shape);
}

Tensor Plan::empty(const Dims& shape, DType dtype) {
  check_shape(shape);
  temporaries_.push_back({.bytes = bytes_of(dtype, shape.product())});
  return {this, View::dense(nullptr, shape, dtype), static_cast<int32_t>(temporaries_.size() - 1)};
}

Tensor Plan::copy(const Tensor& from) {
  Tensor to = empty(from.shape(), from.dtype());
  write(to, from);
  return to;
}

Operand Plan::use(const Tensor& tensor, Access access) {
  check_invariant(tensor.plan_ == this, "An absent tensor, or one of another plan, was used.");
  if (tensor.is_literal()) {
    check_invariant(access == Access::read, "A literal was written to.");
    return use(copy(tensor), access);
  }
  if (tensor.source_ != kCallerMemory) {
    Temporary& temporary = temporaries_[tensor.source_];
    if (temporary.step >= 0 && !temporary.stored) {
      const Map& map = steps_[temporary.step].as<Map>();
      const View whole = View::dense(nullptr, map.shape, map.program[temporary.value].dtype);
      store_in(temporary.step, temporary.value, {whole, Access::write, tensor.source_});
      temporary.stored = true;
    }
    if (access != Access::read) temporary.step = -1;
  }
  return {tensor.view_, access, tensor.source_};
}

void Plan::write(const Tensor& to, const Tensor& from) {
  check_invariant(to.present() && from.present() && to.shape() == from.shape(),
                  "A write's two sides differ in shape.");
  const Operand target = use(to, Access::write);
  if (settings().elide && try_store_in_producer(target, from)) return;
  if (!from.is_literal()) {
    const Operand source = use(from, Access::read);
    if (overlap(source, target) && !identical(source, target)) return write(to, copy(from));
    if (from.dtype() == to.dtype()) {
      if (!identical(source, target)) steps_.push_back({Copy::kName, Copy{}, {source, target}});
      return;
    }
  }
  const int step = start_map(to.shape());
  store_in(step, value_in(step, from, compute_type(from.dtype())), target);
}

void Plan::assign(const Tensor& to, const Tensor& from) { assignments_.push_back({to, from}); }

void Plan::commit() {
  // A source that an earlier assignment overwrites is saved first.
  for (size_t later = 1; later < assignments_.size(); ++later) {
    Tensor& from = assignments_[later].from;
    for (size_t earlier = 0; earlier < later && from.source_ == kCallerMemory; ++earlier) {
      const Tensor& to = assignments_[earlier].to;
      if (to.source_ == kCallerMemory && to.view_.extent().intersects(from.view_.extent())) from = copy(from);
    }
  }
  for (const Assignment& assignment : assignments_) write(assignment.to, assignment.from);
  assignments_.clear();
}

bool Plan::add_launch(Launch launch, const OperandLists& operands, bool required) {
  if (!required && !settings().fused) return false;
  std::vector<const Tensor*> tensors;
  tensors.reserve(operands.reads.size() + operands.writes.size() + operands.updates.size());
  launch.operands.reserve(tensors.capacity());
  const auto list = [&](std::span<const Tensor> group, Access access) {
    for (const Tensor& tensor : group) {
      tensors.push_back(&tensor);
      launch.operands.push_back({tensor.view_, access, tensor.source_});
    }
  };
  list(operands.reads, Access::read);
  list(operands.writes, Access::write);
  list(operands.updates, Access::update);

  const Kernel* kernel = backend().kernel(launch.primitive);
  if (const std::string_view reason = obstacle(kernel, launch); !reason.empty()) {
    if (required) declined(launch, reason);
    return false;
  }

  // Backwards, so that all that is written is settled before the inputs are compared with it.
  std::vector<Assignment> write_backs;
  for (size_t index = tensors.size(); index-- > 0;) {
    const Tensor& tensor = *tensors[index];
    if (!tensor.present()) continue;
    Operand& operand = launch.operands[index];
    require(operand.access == Access::read || !tensor.view_.overlaps_itself(),
            "An output of shape {} with strides {} overlaps itself.", tensor.shape(), tensor.view_.strides);
    operand = use(tensor, operand.access);
    bool usable = kernel->accepts(launch, index, operand.view);
    for (size_t other = std::max(index + 1, operands.reads.size()); other < tensors.size(); ++other) {
      usable &= !overlap(operand, launch.operands[other]);
    }
    if (usable) continue;
    const Tensor stand_in =
        operand.access == Access::write ? empty(tensor.shape(), tensor.dtype()) : copy(tensor);
    operand = use(stand_in, operand.access);
    if (operand.access != Access::read) write_backs.push_back({tensor, stand_in});
  }
  steps_.push_back(std::move(launch));
  for (const Assignment& write_back : write_backs) write(write_back.to, write_back.from);
  return true;
}

std::shared_ptr<const int64_t> Plan::read_back(const Tensor& count) {
  auto slot = std::make_shared<int64_t>(0);
  executable_.owned_memory.push_back(slot);
  write({this, View::dense(reinterpret_cast<std::byte*>(slot.get()), {}, DType::i64), kCallerMemory},
        count.as({}));
  return slot;
}

void Plan::finish() {
  commit();
  drop_dead_steps(steps_, temporaries_.size());
  const auto has_nibbles_or_temporaries = [](const Launch& step) {
    return has_temporaries(step) || needs_unpacking(step);
  };
  if (std::ranges::any_of(steps_, has_nibbles_or_temporaries)) {
    std::vector<int64_t> bytes(temporaries_.size());
    std::ranges::transform(temporaries_, bytes.begin(), &Temporary::bytes);
    if (settings().elide) elide_copies(steps_, bytes);
    unpack_nibbles(steps_, bytes);
    executable_.workspace = lay_out_workspace(steps_, bytes);
  }
  for (const Launch& step : steps_) {
    if (step.primitive != Map::kName && step.primitive != Copy::kName) continue;
    const std::string_view reason = obstacle(backend().kernel(step.primitive), step);
    if (!reason.empty()) declined(step, reason);
  }
}

}  // namespace foothill
