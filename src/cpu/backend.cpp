#include "cpu/backend.h"

#include <hwy/targets.h>

#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/settings.h"
#include "base/variables.h"
#include "cpu/elementwise/map.h"
#include "cpu/kernel.h"
#include "cpu/memory.h"

namespace foothill::cpu {
namespace {

struct KernelList {
  std::vector<Candidate> candidates;
  const Kernel* portable;
};

// Never destroyed: stream threads may still run while the process exits.
auto& kernels() {
  static auto& table = *new std::unordered_map<std::string_view, KernelList>;
  return table;
}

void check_kernel_name(std::string_view wanted) {
  std::set<std::string_view> names = {KernelChoice::kPortable};
  for (const auto& [primitive, list] : kernels()) {
    for (const Candidate& candidate : list.candidates) names.insert(candidate.name);
  }
  if (wanted.empty() || names.contains(wanted)) return;
  std::string listed;
  for (const std::string_view name : names) listed += text("{}{}", listed.empty() ? "" : ", ", name);
  malformed("FOOTHILL_KERNEL", text("one of {}", listed));
}

void limit_instruction_set(Isa isa) {
  // Better targets have lower bits.
  if (isa == Isa::avx2) hwy::DisableTargets(HWY_AVX2 - 1);
  if (isa == Isa::baseline) hwy::DisableTargets(HWY_STATIC_TARGET - 1);
}

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    check_kernel_name(settings().kernel);
    limit_instruction_set(settings().isa);
  }

  std::byte* allocate(size_t bytes) override { return map_pages(bytes); }
  void release(std::byte* address, size_t bytes) noexcept override { unmap_pages(address, bytes); }
  void move_pages(std::byte* to, std::byte* from, size_t bytes) override { remap_pages(to, from, bytes); }
  void renew_pages(std::byte* address, size_t bytes) override { replace_pages(address, bytes); }

  void copy(std::byte* to, const std::byte* from, size_t bytes) override { transfer_bytes(to, from, bytes); }
  void fill(std::byte* to, uint8_t value, size_t bytes) override { set_bytes(to, value, bytes); }

  const Kernel* kernel(std::string_view primitive) const override {
    const auto found = kernels().find(primitive);
    return found == kernels().end() ? nullptr : found->second.portable;
  }

  KernelChoice prepare(const Launch& launch) const override {
    const KernelList& list = kernels().at(launch.primitive);
    const std::string_view forced = settings().kernel;
    for (const Candidate& candidate : list.candidates) {
      if (!forced.empty() && candidate.name != forced) continue;
      if (Prepared kernel = candidate.prepare(launch, !forced.empty()))
        return {candidate.name, std::move(kernel)};
    }
    return {KernelChoice::kPortable, list.portable->prepare(launch)};
  }

  void run(const Launch& launch) override { launch.choice.kernel->run(launch); }
  void run_maps(std::span<const Launch* const> maps) override { run_chained(maps); }
};

}  // namespace

void register_kernels(std::string_view primitive, std::initializer_list<Candidate> candidates,
                      const Kernel* portable) {
  const bool is_first = kernels().emplace(primitive, KernelList{candidates, portable}).second;
  check_invariant(is_first, "A primitive's kernels were registered twice.");
}

Backend& backend() {
  static auto& instance = *new CpuBackend;
  return instance;
}

}  // namespace foothill::cpu
