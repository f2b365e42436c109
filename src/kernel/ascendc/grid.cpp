#include "kernel/ascendc/grid.h"

#include <bit>
#include <cstring>

#include "base/chip.h"
#include "device/backend.h"
#include "kernel/ascendc/core.h"

namespace foothill::ascendc {
namespace {

bool uses(const Unit& unit, Feature feature) { return (unit.features >> static_cast<int>(feature) & 1) != 0; }

thread_local Definition* probing = nullptr;

TaskType task_type_of(const Definition& kernel, const OperatorContext* context) {
  const Unit& unit = *kernel.unit;
  for (const Unit::TilingKey* entry = unit.keys; context != nullptr && entry != nullptr;
       entry = entry->next) {
    if (entry->key == context->tiling_key && entry->type != TaskType::undeclared) return entry->type;
  }
  if (kernel.type != TaskType::undeclared) return kernel.type;
  if (std::popcount(unit.task_types) > 1)
    not_built("A kernel that declares no task type, beside others that declare several,");
  if (unit.task_types != 0) return static_cast<TaskType>(std::countr_zero(unit.task_types));
  return uses(unit, Feature::matmul) || uses(unit, Feature::cube_code) ? TaskType::mixed_1_2
                                                                       : TaskType::vector;
}

}  // namespace

bool v1::is_probed(const Definition& definition) noexcept {
  if (probing == nullptr) return false;
  *std::exchange(probing, nullptr) = definition;
  return true;
}

DefinedKernel::DefinedKernel(const Kernel& kernel) : Kernel(kernel) {
  const std::vector<std::byte> zeros(argument_bytes);
  probing = &definition;
  call(entry, zeros.data());
  if (std::exchange(probing, nullptr) != nullptr)
    refuse_runtime_call("It is no __global__ function that bisheng has compiled.");
}

Grid::Grid(const DefinedKernel& launched, const KernelLaunch& given, const OperatorContext* operators)
    : kernel(launched), launch(given), context(operators), arguments(given.arguments) {
  const TaskType type = task_type_of(kernel.definition, context);
  is_mixed = type == TaskType::mixed_1_1 || type == TaskType::mixed_1_2;
  vector_cores = type == TaskType::cube ? 0 : type == TaskType::mixed_1_2 ? 2 : 1;
  // A cube core that would only serve Matmul objects need not run.
  cube_cores =
      type == TaskType::cube || (is_mixed && uses(*kernel.definition.unit, Feature::cube_code)) ? 1 : 0;
  for (const Kernel::Parameter& parameter : std::span(kernel.parameters, kernel.parameter_count)) {
    if (!parameter.is_pointer) continue;
    auto* const address = reinterpret_cast<std::byte*>(launch.pointers[parameters.size()].address);
    std::byte* const host = backend().host_address(address);
    std::memcpy(&arguments[parameter.offset], static_cast<const void*>(&host), sizeof host);
    parameters.push_back({.address = reinterpret_cast<uintptr_t>(address), .shift = host - address});
  }
}

int64_t Grid::block_index(int64_t core) const {
  const int64_t block = core / cores_per_block();
  return is_cube(core) ? block : block * vector_cores + core % cores_per_block();
}

std::string Grid::name_of(int64_t core) const {
  return text("{}core {}", is_cube(core) ? "cube " : "", block_index(core));
}

void Grid::run(KernelFootprint* footprint) {
  if (footprint == nullptr && !uses(*kernel.definition.unit, Feature::takes_turns) && cube_cores == 0) {
    return tile_math().in_parallel(cores(), [&](int64_t begin, int64_t end) {
      for (int64_t core = begin; core < end; ++core) Core(*this, core).run();
    });
  }
  const int blocks_at_once = is_mixed || vector_cores == 0 ? chip().cube_cores : chip().vector_cores;
  kernel::SerialScheduler turns(cores(), blocks_at_once * cores_per_block());
  scheduler = &turns;
  if (footprint != nullptr) {
    checker = std::make_unique<GlobalChecker>(*this);
    traced_core = footprint->traced_core;
  }
  std::exception_ptr fault;
  try {
    turns.run([&] {
      for (int64_t core = 0; (core = turns.next_block()) >= 0; vain_waits = 0) Core(*this, core).run();
    });
  } catch (...) {
    fault = std::current_exception();
  }
  scheduler = nullptr;
  if (footprint != nullptr) {
    *footprint = std::move(*checker).finish();
    footprint->pipe_calls = std::move(pipe_calls);
  }
  if (fault) std::rethrow_exception(fault);
}

}  // namespace foothill::ascendc
