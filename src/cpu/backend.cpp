#include "cpu/backend.h"

#include <hwy/targets.h>

#include <unordered_map>

#include "base/error.h"
#include "base/settings.h"
#include "cpu/elementwise/map.h"
#include "cpu/kernel.h"
#include "cpu/memory.h"

namespace foothill::cpu {
namespace {

// Never destroyed: stream threads may still run while the process exits.
std::unordered_map<std::string_view, const Kernel*>& kernels() {
  static auto& table = *new std::unordered_map<std::string_view, const Kernel*>;
  return table;
}

void limit_instruction_set(Isa isa) {
  // Better targets have lower bits.
  if (isa == Isa::avx2) hwy::DisableTargets(HWY_AVX2 - 1);
  if (isa == Isa::baseline) hwy::DisableTargets(HWY_STATIC_TARGET - 1);
}

class CpuBackend final : public Backend {
 public:
  CpuBackend() { limit_instruction_set(settings().isa); }

  std::byte* allocate(size_t bytes) override { return map_pages(bytes); }
  void release(std::byte* address, size_t bytes) noexcept override { unmap_pages(address, bytes); }
  void move_pages(std::byte* to, std::byte* from, size_t bytes) override { remap_pages(to, from, bytes); }

  void copy(std::byte* to, const std::byte* from, size_t bytes) override { transfer_bytes(to, from, bytes); }
  void fill(std::byte* to, uint8_t value, size_t bytes) override { set_bytes(to, value, bytes); }

  const Kernel* kernel(std::string_view primitive) const override {
    const auto found = kernels().find(primitive);
    return found == kernels().end() ? nullptr : found->second;
  }

  void run(const Launch& launch) override {
    const Kernel* found = kernel(launch.primitive);
    if (found == nullptr) fail(Status::internal, "The back end has no kernel for {}.", launch.primitive);
    found->run(launch);
  }

  void run_maps(std::span<const Launch* const> maps) override { run_chained(maps); }
};

}  // namespace

void register_kernel(std::string_view primitive, const Kernel* kernel) { kernels()[primitive] = kernel; }

Backend& backend() {
  static auto& instance = *new CpuBackend;
  return instance;
}

}  // namespace foothill::cpu
