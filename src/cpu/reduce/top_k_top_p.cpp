// Only the tokens that pass k are sorted, which are few of a vocabulary.
#include "prim/reduce/top_k_top_p.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/kernel.h"
#include "cpu/read_once.h"
#include "cpu/reduce/sort.h"
#include "cpu/scratch.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/functions.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

class Row {
 public:
  explicit Row(int64_t size) : size_(size), logits_(size), kept_(size), tokens_(size), order_(size) {}

  float* logits() const { return logits_.get(); }

  void keep_best(int64_t k) const {
    if (k >= size_) return;
    sort(logits(), size_, k, prim::Order::descending);
    const float least = logits_[order_[k - 1]];
    std::transform(logits(), logits() + size_, logits(), [=](float x) { return x < least ? -INFINITY : x; });
  }

  void drop_worst(float share) const {
    int64_t count = 0;
    for (int64_t token = 0; token < size_; ++token) {
      if (logits_[token] == -INFINITY) continue;
      kept_[count] = logits_[token];
      tokens_[count++] = token;
    }
    if (count == 0) return;
    sort(kept_.get(), count, count, prim::Order::ascending);
    const float best = kept_[order_[count - 1]];
    for (int64_t at = 0; at < count; ++at) kept_[at] -= best;
    const void* gaps = kept_.get();
    block_function(Function::exp, DType::f32)(kept_.get(), &gaps, count);
    const double total = std::accumulate(kept_.get(), kept_.get() + count, 0.0);
    double sum = 0;
    for (int64_t at = 0; at + 1 < count && static_cast<float>((sum += kept_[order_[at]]) / total) <= share;
         ++at) {
      logits_[tokens_[order_[at]]] = -INFINITY;
    }
  }

 private:
  void sort(float* values, int64_t count, int64_t wanted, prim::Order order) const {
    sort_positions(View::dense(reinterpret_cast<std::byte*>(values), {count}, DType::f32),
                   View::dense(reinterpret_cast<std::byte*>(order_.get()), {wanted}, DType::i64), order);
  }

  int64_t size_;
  Scratch<float> logits_;
  Scratch<float> kept_;
  Scratch<int64_t> tokens_;
  Scratch<int64_t> order_;
};

class TopKTopPKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const DType dtype = launch[0].dtype;
    const int64_t size = launch[0].shape[1];
    const auto* k = data<int64_t>(launch[1]);
    const auto* p = data<float>(launch[2]);
    parallel_for(launch[0].shape[0], 8 * size * sizeof(float), [&](int64_t begin, int64_t end) {
      const Row row(size);
      for (int64_t at = begin; at < end; ++at) {
        converter(dtype, DType::f32)(row.logits(), data(launch[0]) + bytes_of(dtype, at * size), size);
        if (k != nullptr) row.keep_best(std::max<int64_t>(read_once(k[at]), 1));
        if (p != nullptr) row.drop_worst(1 - p[at]);
        converter(DType::f32, dtype)(data(launch[3]) + bytes_of(dtype, at * size), row.logits(), size);
      }
    });
  }
};

const Registration<prim::TopKTopP, TopKTopPKernel> kTopKTopP;

}  // namespace
}  // namespace foothill::cpu
