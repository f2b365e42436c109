#include "runtime/execute.h"

#include <algorithm>

#include "base/settings.h"
#include "device/backend.h"
#include "device/collective.h"
#include "device/host_kernel.h"
#include "device/map.h"
#include "device/zero_fill.h"

namespace foothill::runtime {
namespace {

constexpr int64_t kTinyElements = int64_t{32} << 10;
constexpr size_t kTinyBytes = size_t{128} << 10;

bool tiny(const Compute& compute) {
  int64_t elements = 0;
  for (const Launch& launch : compute.launches) {
    for (const Operand& operand : launch.operands) {
      elements += operand.view.numel();
      if (elements > kTinyElements) return false;
    }
  }
  return true;
}

bool tiny(const Transfer& transfer) { return transfer.bytes * transfer.rows <= kTinyBytes; }
bool tiny(const Memset& memset) { return memset.bytes <= kTinyBytes; }
bool tiny(const KernelLaunch& /*launch*/) { return false; }

// Tells observers of the task's end even if it faults.
class Running {
 public:
  Running(const Task& task, StreamId stream) : task_(task), stream_(stream) {
    notify(&Observer::started, stream_, task_);
  }
  Running(const Running&) = delete;
  ~Running() { notify(&Observer::finished, stream_, task_); }

 private:
  const Task& task_;
  StreamId stream_;
};

void execute(const KernelLaunch& launch, StreamId stream) {
  if (std::ranges::none_of(observers(), &Observer::watches_kernels))
    return launch.function->run(launch, nullptr);
  KernelFootprint footprint;
  try {
    launch.function->run(launch, &footprint);
  } catch (...) {
    notify(&Observer::kernel_ran, stream, footprint);
    throw;
  }
  notify(&Observer::kernel_ran, stream, footprint);
}

template <class Work>
void execute(const Work& work, StreamId /*stream*/) {
  runtime::execute(work);
}

}  // namespace

void execute(const Compute& compute) {
  for (std::span left = compute.launches; !left.empty(); left = left.subspan(1)) {
    const Launch& launch = left.front();
    try {
      const Exchange* exchange = exchange_in({&launch, 1});
      exchange != nullptr ? exchange->run(launch) : backend().run(launch);
    } catch (const std::exception& error) {
      if (const Exchange* awaited = exchange_in(left)) awaited->abort(compute.operator_name, error.what());
      throw;
    }
  }
}

void execute(const Transfer& transfer) {
  for (size_t row = 0; row < transfer.rows; ++row) {
    backend().copy(transfer.to + row * transfer.to_pitch, transfer.from + row * transfer.from_pitch,
                   transfer.bytes);
  }
}

void execute(const Memset& memset) { backend().fill(memset.to, memset.value, memset.bytes); }

void execute(const Task& task, StreamId stream) {
  const Running running(task, stream);
  std::visit([&](const auto& work) { execute(work, stream); }, task.work);
}

Activity activity_of(const Task& task) {
  const auto* compute = std::get_if<Compute>(&task.work);
  if (compute == nullptr) return Activity::computing;
  if (exchange_in(compute->launches) != nullptr) return Activity::collective;
  const auto is_authors = [](const Launch& launch) { return launch.primitive == HostKernel::kName; };
  return std::ranges::any_of(compute->launches, is_authors) ? Activity::host_kernel : Activity::computing;
}

bool may_join_neighbors(const Task& task) {
  const auto* compute = std::get_if<Compute>(&task.work);
  return compute != nullptr && observers().empty() && settings().elide &&
         std::ranges::all_of(compute->launches, [](const Launch& each) {
           return each.primitive == Map::kName && !is_large_zero_fill(each);
         });
}

bool is_tiny(const Task& task) {
  return std::visit([](const auto& work) { return tiny(work); }, task.work) &&
         activity_of(task) == Activity::computing;
}

std::string_view name_of(const Task& task) {
  if (const auto* compute = std::get_if<Compute>(&task.work)) return compute->operator_name;
  if (const auto* launch = std::get_if<KernelLaunch>(&task.work)) return launch->function->name();
  return std::holds_alternative<Transfer>(task.work) ? "A queued copy" : "A queued memset";
}

}  // namespace foothill::runtime
