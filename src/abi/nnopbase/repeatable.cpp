// Executors that are launched more than once, with their tensors at other addresses.
#include "abi/descriptors.h"
#include "abi/executors.h"
#include "abi/guard.h"
#include "aclnn/acl_meta.h"

using namespace foothill;
using namespace foothill::abi;
using Kind = ops::Parameter::Kind;
using Role = ops::Parameter::Role;

namespace {

// A tensor of the call, as a setter counts to it.
struct Position {
  std::optional<Role> role;  // none counts inputs and outputs together
  size_t index;
  // With this, `index` counts parameters, and this their elements. Without it, `index` counts tensors.
  std::optional<size_t> element;
};

const Descriptor* tensor_at(ops::Executor& executor, Position position) {
  if (executor.op() == nullptr) return nullptr;
  const std::span<const ops::Parameter> parameters = executor.op()->parameters;
  size_t left = position.index;
  for (size_t number = 0; number < parameters.size(); ++number) {
    const ops::Parameter& parameter = parameters[number];
    if (parameter.kind != Kind::tensor && parameter.kind != Kind::tensor_list) continue;
    if (position.role && parameter.role != *position.role) continue;
    const std::span<Descriptor> tensors = executor.arguments()->tensors_of(number);
    if (!position.element) {
      if (left < tensors.size()) return &tensors[left];
      left -= tensors.size();
    } else if (left-- == 0) {
      return *position.element < tensors.size() ? &tensors[*position.element] : nullptr;
    }
  }
  return nullptr;
}

bool differ_only_in_address(const Descriptor& a, const Descriptor& b) {
  View moved = a.view;
  moved.base = b.view.base;
  return a.defect.empty() && a.format == b.format && moved.dtype == b.view.dtype &&
         same_elements(moved, b.view);
}

// Clients count in different ways: MindSpore's index takes in some arrays too
// (mindspore:mindspore/ops/kernel/ascend/acl_ir/op_api_convert.h). So the descriptor says which tensor is
// meant, and the position counts only for one that phase one did not see.
void set_address(aclOpExecutor* handle, Position position, const aclTensor* tensor, void* addr) {
  Descriptor& descriptor = live(tensor, "tensor").descriptor;
  auto* const address = static_cast<std::byte*>(addr);
  const std::shared_ptr<ExecutorEntry> entry = find_executor(handle);
  const std::lock_guard lock(entry->mutex);
  ops::Executor& executor = entry->executor();
  if (!executor.set_address(descriptor.id, address)) {
    const Descriptor* planned = tensor_at(executor, position);
    require(planned != nullptr && differ_only_in_address(descriptor, *planned),
            "tensor was not given to this executor's first phase, and index {} names none with its layout.",
            position.index);
    executor.set_address(planned->id, address);
  }
  descriptor.view.base = address;
}

aclnnStatus set_one(std::string_view call, std::optional<Role> role, aclOpExecutor* executor, size_t index,
                    const aclTensor* tensor, void* addr) {
  return guard(call, [&] { set_address(executor, {role, index}, tensor, addr); });
}

aclnnStatus set_in_list(std::string_view call, std::optional<Role> role, aclOpExecutor* executor,
                        size_t index, size_t element, const aclTensorList* tensors, void* addr) {
  return guard(call, [&] {
    const std::vector<const aclTensor*>& list = live(tensors, "tensors").values;
    require(element < list.size(), "relativeIndex is {}, but the list has {} tensors.", element, list.size());
    set_address(executor, {role, index, element}, list[element], addr);
  });
}

}  // namespace

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return guard(__func__, [&] {
    const std::shared_ptr<ExecutorEntry> entry = find_executor(executor);
    const std::lock_guard lock(entry->mutex);
    entry->executor().make_repeatable();
  });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return guard(__func__, [&] {
    if (executor != nullptr) remove_executor(executor);
  });
}

aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return set_one(__func__, std::nullopt, executor, index, tensor, addr);
}

aclnnStatus aclSetDynamicTensorAddr(aclOpExecutor* executor, size_t irIndex, size_t relativeIndex,
                                    aclTensorList* tensors, void* addr) {
  return set_in_list(__func__, std::nullopt, executor, irIndex, relativeIndex, tensors, addr);
}

aclnnStatus aclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return set_one(__func__, Role::input, executor, index, tensor, addr);
}

aclnnStatus aclSetDynamicInputTensorAddr(aclOpExecutor* executor, size_t irIndex, size_t relativeIndex,
                                         aclTensorList* tensors, void* addr) {
  return set_in_list(__func__, Role::input, executor, irIndex, relativeIndex, tensors, addr);
}

aclnnStatus aclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return set_one(__func__, Role::output, executor, index, tensor, addr);
}

aclnnStatus aclSetDynamicOutputTensorAddr(aclOpExecutor* executor, size_t irIndex, size_t relativeIndex,
                                          aclTensorList* tensors, void* addr) {
  return set_in_list(__func__, Role::output, executor, irIndex, relativeIndex, tensors, addr);
}
