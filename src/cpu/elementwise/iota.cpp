#include "prim/iota.h"

#include <numeric>

#include "cpu/kernel.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

class IotaKernel final : public Kernel {
  void run(const Launch& launch) const override {
    auto* positions = data<int64_t>(launch[0]);
    parallel_for(launch[0].numel(), sizeof(int64_t),
                 [&](int64_t begin, int64_t end) { std::iota(positions + begin, positions + end, begin); });
  }
};

const Registration<prim::Iota, IotaKernel> kIota;

}  // namespace
}  // namespace foothill::cpu
