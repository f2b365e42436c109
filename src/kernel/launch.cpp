#include "kernel/launch.h"

#include <mutex>
#include <set>

#include "base/chip.h"
#include "base/host/per_process.h"
#include "runtime/memory/registration.h"

namespace foothill::kernel {
namespace {

constexpr std::string_view kMaxBlocksSource = "github.com/vllm-project/vllm-ascend/pull/10138";

// Stands in a stream for a launch that was refused. Without torch_npu's task queue, Triton's launcher crashes
// if the launch itself fails.
class Refusal final : public DeviceFunction {
 public:
  Refusal(std::string_view name, std::string message) : name_(name), message_(std::move(message)) {}

  std::string_view name() const override { return name_; }
  void run(const KernelLaunch& /*launch*/, KernelFootprint* /*footprint*/) const override {
    refuse_runtime_call("{}", message_);
  }

 private:
  std::string_view name_;
  std::string message_;
};

// Mapped memory needs no owner, as unmapping waits for queued work.
void hold_allocations(KernelLaunch& launch, Task& task) {
  task.keep_alive.reserve(launch.pointers.size());
  for (KernelPointer& pointer : launch.pointers) {
    auto block = runtime::device_block_at(pointer.address);
    if (!block || block->kind != MemoryKind::device) continue;
    pointer.allocation = block->range;
    task.keep_alive.push_back(std::move(block));
  }
}

}  // namespace

void launch(std::shared_ptr<const Function> function, uint32_t blocks, std::span<const std::byte> arguments,
            runtime::Stream& stream) {
  if (blocks == 0) refuse_runtime_call("numBlocks is 0, but must be at least 1.");
  const std::shared_ptr<Call> call = observed_call(function->name());
  if (call) notify(&Observer::entered, *call);
  Task task{.call = call};
  KernelLaunch launch{.blocks = blocks, .arguments = {arguments.begin(), arguments.end()}};
  function->describe(launch);
  hold_allocations(launch, task);
  launch.function = std::move(function);
  if (blocks > kMaxBlocks) {
    launch.function = std::make_shared<Refusal>(
        launch.function->name(),
        text("coreDim is {}, but must be at most {}. This is a rule of {}; source: {}", blocks, kMaxBlocks,
             chip().name, kMaxBlocksSource));
  }
  task.work = std::move(launch);
  stream.submit(std::move(task));
  if (call) notify(&Observer::left, *call, Status::ok);
}

std::string_view interned(std::string_view name) {
  struct Names {
    std::mutex mutex;
    std::set<std::string, std::less<>> all;
  };
  auto& names = per_process<Names>();
  const std::lock_guard lock(names.mutex);
  return *names.all.emplace(name).first;
}

}  // namespace foothill::kernel
