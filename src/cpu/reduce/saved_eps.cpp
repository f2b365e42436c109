#include "prim/reduce/saved_eps.h"

#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/host/per_process.h"
#include "cpu/kernel.h"

namespace foothill::cpu {
namespace {

class SavedEps {
 public:
  void save(uint64_t values, uintptr_t address, double eps) {
    const std::lock_guard lock(mutex_);
    if (recent_.size() >= 2 * kPassesKept) older_ = std::exchange(recent_, {});
    recent_[values] = recent_[values ^ address] = eps;
  }

  double load(uint64_t values, uintptr_t address, double fallback) {
    const std::lock_guard lock(mutex_);
    for (const uint64_t key : {values ^ address, values}) {
      for (const auto* table : {&recent_, &older_}) {
        if (const auto found = table->find(key); found != table->end()) return found->second;
      }
    }
    return fallback;
  }

 private:
  static constexpr size_t kPassesKept = size_t{1} << 17;

  std::mutex mutex_;
  std::unordered_map<uint64_t, double> recent_;
  std::unordered_map<uint64_t, double> older_;
};

uint64_t hash_of(const View& variance) {
  return std::hash<std::string_view>()({data<const char>(variance), variance.numel() * sizeof(float)});
}

class SaveEpsKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const auto [address, eps] = launch.as<prim::SaveEps>();
    per_process<SavedEps>().save(hash_of(launch[0]), address, eps);
  }
};

class LoadEpsKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const auto [address, fallback] = launch.as<prim::LoadEps>();
    *data<double>(launch[1]) = per_process<SavedEps>().load(hash_of(launch[0]), address, fallback);
  }
};

const Registration<prim::SaveEps, SaveEpsKernel> kSaveEps;
const Registration<prim::LoadEps, LoadEpsKernel> kLoadEps;

}  // namespace
}  // namespace foothill::cpu
