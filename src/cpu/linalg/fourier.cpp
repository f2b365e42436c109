#include "prim/linalg/fourier.h"

#include <unsupported/Eigen/FFT>

#include "cpu/elements.h"
#include "cpu/kernel.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

class FourierKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    return launch[0].shape[1] > std::numeric_limits<int>::max() ? "a transform of 2^31 points or more" : "";
  }

  void run(const Launch& launch) const override {
    constexpr int64_t kPasses = 8;
    const int64_t length = launch[0].shape[1];
    parallel_for(launch[0].shape[0], kPasses * bytes_of(DType::c128, length),
                 [&](int64_t begin, int64_t end) {
                   Eigen::FFT<double> transform;
                   for (int64_t at = begin * length; at < end * length; at += length) {
                     transform.fwd(data<Complex>(launch[1]) + at, data<Complex>(launch[0]) + at, length);
                   }
                 });
  }
};

const Registration<prim::Fourier, FourierKernel> kFourier;

}  // namespace
}  // namespace foothill::cpu
