#include "kernel/ascendc/function.h"

#include <cstring>

#include "base/chip.h"
#include "kernel/ascendc/grid.h"
#include "kernel/launch.h"
#include "runtime/memory/registration.h"

namespace foothill::ascendc {
namespace {

constexpr size_t kSlack = 512;

void expect_chip() {
  if (!chip().in(kA2 | kA3)) not_built("Running an Ascend C kernel on {}", chip().name);
}

class DirectFunction final : public kernel::Function {
 public:
  explicit DirectFunction(const Kernel& kernel)
      : kernel_(kernel),
        name_(kernel::interned(kernel_.definition.name)),
        parameters_(kernel::interned(kernel_.definition.parameters)) {}

  std::string_view name() const override { return name_; }

  void describe(KernelLaunch& launch) const override {
    std::string_view names = parameters_;
    for (uint32_t place = 0; place < kernel_.parameter_count; ++place) {
      const std::string_view name = names.substr(0, names.find(','));
      names.remove_prefix(std::min(name.size() + 1, names.size()));
      if (!kernel_.parameters[place].is_pointer) continue;
      uintptr_t address = 0;
      std::memcpy(&address, &launch.arguments[kernel_.parameters[place].offset], sizeof address);
      launch.pointers.push_back({.name = name.empty() ? kernel::interned(text("argument {}", place)) : name,
                                 .address = address,
                                 .may_write = true});
    }
  }

  void run(const KernelLaunch& launch, KernelFootprint* footprint) const override {
    expect_chip();
    Grid(kernel_, launch, nullptr).run(footprint);
  }

 private:
  DefinedKernel kernel_;
  std::string_view name_;
  std::string_view parameters_;
};

// A tensor's allocation may have been freed since it was queued. Only the tensor itself is then sure to be
// there.
KernelPointer pointer_to(std::string_view name, ByteRange tensor) {
  const auto block = runtime::device_block_at(tensor.begin);
  const ByteRange allocation = !block                              ? tensor
                               : block->kind == MemoryKind::mapped ? ByteRange()
                                                                   : block->range;
  return {.name = name, .address = tensor.begin, .may_write = true, .allocation = allocation};
}

class TiledKernel final : public OperatorKernel {
 public:
  explicit TiledKernel(TiledCall call) : call_(std::move(call)), kernel_(call_.kernel) {
    const Unit::TilingKey* entry = kernel_.definition.unit->keys;
    bool has_key = entry == nullptr;
    for (; entry != nullptr; entry = entry->next) has_key |= entry->key == call_.tiling_key;
    require(has_key, "The tiling's key is {}, for which the kernel has no TILING_KEY_IS.", call_.tiling_key);
  }

  void run(const Launch& operands, KernelFootprint* footprint) const override {
    KernelLaunch launch{.blocks = call_.blocks,
                        .arguments = std::vector<std::byte>(call_.kernel.argument_bytes)};
    OperatorContext context{.tiling_key = call_.tiling_key};
    for (const TiledCall::Parameter& parameter : call_.parameters) {
      const ByteRange tensor =
          operands[parameter.operand].present() ? operands[parameter.operand].extent() : ByteRange();
      launch.pointers.push_back(pointer_to(parameter.name, tensor));
      context.bytes.push_back(tensor.size());
    }
    // On a card the workspace is never null, and some kernels return at once if it is.
    std::array<std::byte, kSlack> no_workspace{};
    if (KernelPointer& workspace = launch.pointers.back(); workspace.address == 0) {
      workspace.allocation = ByteRange::at(no_workspace.data(), kSlack);
      workspace.address = workspace.allocation.begin;
    }
    // Kernels copy it in whole blocks, and some write to it.
    std::vector<std::byte> tiling = call_.tiling;
    tiling.resize(tiling.size() + kSlack);
    const ByteRange room = ByteRange::at(tiling.data(), tiling.size());
    launch.pointers.push_back({.name = "tiling", .address = room.begin, .allocation = room});
    context.bytes.push_back(call_.tiling.size());
    Grid(kernel_, launch, &context).run(footprint);
  }

 private:
  TiledCall call_;
  DefinedKernel kernel_;
};

}  // namespace

std::shared_ptr<const kernel::Function> direct_function(const Kernel& kernel) {
  return std::make_shared<DirectFunction>(kernel);
}

std::shared_ptr<const OperatorKernel> operator_kernel(TiledCall call) {
  expect_chip();
  const std::span parameters(call.kernel.parameters, call.kernel.parameter_count);
  require(parameters.size() == call.parameters.size() + 1 &&
              std::ranges::all_of(parameters, &Kernel::Parameter::is_pointer),
          "The kernel has {} parameters, but its inputs, outputs, workspace and tiling are {} addresses.",
          parameters.size(), call.parameters.size() + 1);
  require(call.blocks >= 1 && call.blocks <= kernel::kMaxBlocks,
          "The tiling's block count is {}, but must be from 1 to {}.", call.blocks, kernel::kMaxBlocks);
  return std::make_shared<TiledKernel>(std::move(call));
}

}  // namespace foothill::ascendc
