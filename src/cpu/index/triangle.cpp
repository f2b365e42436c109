#include "prim/index/triangle.h"

#include <algorithm>
#include <cstring>

#include "cpu/kernel.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

class ClearTriangleKernel final : public MovingKernel {
  void run(const Launch& launch) const override {
    const View& x = launch[0];
    const auto& triangle = launch.as<prim::ClearTriangle>();
    const int64_t rows = x.shape[x.rank() - 2];
    const int64_t columns = x.shape.back();
    const int64_t width = bytes_of(x.dtype);
    parallel_for(x.numel() / columns, columns * width / 2, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t cut =
            std::clamp<int64_t>(row % rows + triangle.diagonal + (triangle.below ? 0 : 1), 0, columns);
        std::memset(data(x) + (row * columns + (triangle.below ? 0 : cut)) * width, 0,
                    (triangle.below ? cut : columns - cut) * width);
      }
    });
  }
};

const Registration<prim::ClearTriangle, ClearTriangleKernel> kClearTriangle;

}  // namespace
}  // namespace foothill::cpu
