#include "abi/overrides.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/host/elf_symbols.h"
#include "base/host/files.h"
#include "base/host/per_process.h"
#include "ops/core/registry.h"

namespace foothill::abi {
namespace {

constexpr std::string_view kVllmAscend = "/vllm_ascend/";

// The built-ins that were written from a package's own adapters and tests, by its folder.
struct Served {
  std::string_view folder;
  std::string_view name;
};
constexpr Served kServed[] = {
    {"/mindiesd/", "aclnnFusedInferAttentionScoreV4"},
    {"/mindiesd/", "aclnnLaPreprocess"},
    {"/mindiesd/", "aclnnLaserAttention"},
    {kVllmAscend, "aclnnAddRmsNormBias"},
    {kVllmAscend, "aclnnAttnResFwd"},
    {kVllmAscend, "aclnnChunkFwdOVllm"},
    {kVllmAscend, "aclnnChunkGatedDeltaRuleFwdHVllm"},
    {kVllmAscend, "aclnnCompressorMetadata"},
    {kVllmAscend, "aclnnDequantSituQuant"},
    {kVllmAscend, "aclnnDequantSwigluQuant"},
    {kVllmAscend, "aclnnFusedLightningIndexerManage"},
    {kVllmAscend, "aclnnFusedQuantLightningIndexerManage"},
    {kVllmAscend, "aclnnFusedScatterCopySparseFlashAttention"},
    {kVllmAscend, "aclnnGroupedMatmulSwigluQuantWeightNzTensorList"},
    {kVllmAscend, "aclnnHcPost"},
    {kVllmAscend, "aclnnHcPre"},
    {kVllmAscend, "aclnnInplacePartialRotaryMul"},
    {kVllmAscend, "aclnnKvQuantSparseFlashAttentionVllm"},
    {kVllmAscend, "aclnnMoeGatingTopKHash"},
    {kVllmAscend, "aclnnRmsNormCast"},
    {kVllmAscend, "aclnnRmsNormDynamicQuant"},
    {kVllmAscend, "aclnnScatterNdUpdateSk"},
    {kVllmAscend, "aclnnSparseFlashAttentionVllm"},
    {kVllmAscend, "aclnnTransposeKvCacheByBlock"},
};

// torch_npu reads the variable once, as it loads with this library. Packages set it later for their
// extensions.
const std::vector<std::string> kLibrariesAtLoad =
    ops::custom_libraries();  // NOLINT(bugprone-throwing-static-initialization)

bool is_in_torch_npu(const void* address) {
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* wanted) {
    if (!std::string_view(object->dlpi_name).ends_with("/libtorch_npu.so")) return 0;
    const uintptr_t offset = reinterpret_cast<uintptr_t>(wanted) - object->dlpi_addr;
    return static_cast<int>(
        std::any_of(object->dlpi_phdr, object->dlpi_phdr + object->dlpi_phnum, [&](const auto& segment) {
          return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
        }));
  };
  return dl_iterate_phdr(visit, const_cast<void*>(address)) != 0;
}

bool exports(const std::string& library, const std::string& symbol) {
  struct Known {
    std::mutex mutex;
    std::map<std::string, std::set<std::string, std::less<>>> symbols;
  };
  auto& known = per_process<Known>();
  const std::lock_guard lock(known.mutex);
  if (!known.symbols.contains(library)) known.symbols[library] = exported_functions(contents_of(library));
  return known.symbols[library].contains(symbol);
}

struct Override {
  std::string library;
  std::string load_error;

  bool is_from(std::string_view folder) const { return library.find(folder) != std::string::npos; }
};

std::optional<Override> override_of(std::string_view name, const void* caller) {
  std::vector<std::string> libraries = ops::custom_libraries();
  if (libraries != kLibrariesAtLoad && is_in_torch_npu(caller)) libraries = kLibrariesAtLoad;
  for (const std::string& library : libraries) {
    if (!exports(library, text("{}GetWorkspaceSize", name))) continue;
    // A caller that could have had it means the built-in.
    if (dlopen(library.c_str(), RTLD_LAZY) != nullptr) break;
    return Override{.library = library, .load_error = dlerror()};
  }
  return std::nullopt;
}

// A client looks each symbol up once, so an answer holds for every later call from the same place.
class Answers {
 public:
  bool get(std::string_view name, const void* caller, auto work_out) {
    constexpr uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
    const uint64_t key =
        (reinterpret_cast<uintptr_t>(name.data()) * kGoldenRatio + reinterpret_cast<uintptr_t>(caller)) *
            kGoldenRatio
        << 1;
    std::atomic<uint64_t>& slot = slots_[key >> kSlotShift];
    uint64_t known = slot.load(std::memory_order_relaxed);
    if ((known ^ key) > 1) slot.store(known = key | (work_out() ? 1 : 0), std::memory_order_relaxed);
    return known != key;
  }

 private:
  static constexpr int kSlotShift = 51;
  std::array<std::atomic<uint64_t>, size_t{1} << (64 - kSlotShift)> slots_{};
};

}  // namespace

void refuse_if_overridden(std::string_view name, const void* caller) {
  static Answers cleared;
  cleared.get(name, caller, [&] {
    const std::optional<Override> found = override_of(name, caller);
    const auto serves = [&](const Served& each) { return each.name == name && found->is_from(each.folder); };
    if (!found || std::ranges::any_of(kServed, serves)) return true;
    fail(
        Status::not_built,
        "{} overrides this operator, but cannot be loaded: {}. Its meaning is not built in Foothill, and the "
        "built-in's may differ. Build the package from its source with `foothill build`, or take it out of "
        "ASCEND_CUSTOM_OPP_PATH.",
        found->library, found->load_error);
  });
}

bool is_for_vllm_ascend(std::string_view name, const void* caller, bool has_own_prototype) noexcept try {
  static Answers answers;
  return answers.get(name, caller, [&] {
    const std::optional<Override> found = override_of(name, caller);
    return found && found->is_from(kVllmAscend) && !(has_own_prototype && is_in_torch_npu(caller));
  });
} catch (const std::exception&) {
  return false;  // the built-in's own check then reports it
}

}  // namespace foothill::abi
