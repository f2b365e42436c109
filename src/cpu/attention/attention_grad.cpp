// The gradient of attention, which works each tile's weights out again from the saved max and sum.
#include <deque>

#include "cpu/attention/attention_head.h"
#include "cpu/simd/targets.h"
#include "cpu/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/attention_grad.cpp"
#include <hwy/foreach_target.h>  // must precede the other Highway headers

#include "cpu/attention/attention_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace foothill::cpu::HWY_NAMESPACE {
namespace {

using prim::AttentionGrad;

constexpr int64_t kBlockQueries = 128;
// With fewer key heads than this, each head's queries are split into parts, whatever the thread count.
constexpr int64_t kMinParts = 8;

// The gradients of one key head, summed over one part of its queries.
struct KeySums {
  explicit KeySums(const Launch& launch)
      : count(launch[prim::kKey].shape[2]),
        keys(count, launch[prim::kKey].shape[3]),
        values(count, launch[prim::kValue].shape[3]) {}

  int64_t count;
  Block keys;
  Block values;
};

// An operand's rows for a block of queries, both as they are and transposed.
struct QueryOperand {
  QueryOperand(const HeadMatrix& matrix, Range queries, float factor)
      : rows(kBlockQueries, matrix.width), strips(kBlockQueries, matrix.width) {
    rows.read(matrix, queries, factor);
    rows.clear({queries.size(), round_up(queries.size(), kStrip)});
    for (int64_t row = 0; row < queries.size(); row += kStrip) strips.take(row, rows.strip(row));
  }

  Block rows;
  Strips strips;
};

class QueryBlock {
 public:
  QueryBlock(const AttentionHead& head, Range queries)
      : head_(head),
        queries_(queries),
        scaled_queries_(head.matrix(prim::kQuery), queries, static_cast<float>(head.rule().scale)),
        grad_out_(head.matrix(AttentionGrad::kGradOut), queries, 1),
        grad_queries_(kBlockQueries, head.matrix(prim::kQuery).width),
        grad_bias_(head.matrix(AttentionGrad::kGradBias)) {
    ones_.fill(1);
    grad_queries_.clear(round_up(queries.size(), kStrip));
    read_softmax();
  }

  void add_tile(Range strip, const TileMasks& masks, const KeyBlock& block, const KeySums& sums) const {
    const int64_t row = strip.begin - queries_.begin;
    const Range keys = masks.keys();
    HWY_ALIGN float weights[kBlockKeys * kStrip];
    HWY_ALIGN float grads[kBlockKeys * kStrip];
    multiply(block.keys(keys.begin), scaled_queries_.strips.at(row), keys.size(), block.key_width(), nullptr,
             {weights});
    multiply(block.values(keys.begin), grad_out_.strips.at(row), keys.size(), block.value_width(), nullptr,
             {grads});
    head_.add_bias(strip, keys, weights, kStrip);
    through_softmax(masks, row, weights, grads);
    add_to_keys(weights, grad_out_.rows, strip, keys, sums.values);
    add_to_keys(grads, scaled_queries_.rows, strip, keys, sums.keys);
    multiply(block.keys(keys.begin).transposed(), {grads}, block.key_width(), keys.size(), ones_.data(),
             grad_queries_.at(row));
    if (grad_bias_.first != nullptr) add_to_bias(grads, strip, keys);
  }

  void write() const {
    const HeadMatrix matrix = head_.matrix(AttentionGrad::kGradQuery);
    const Block outgoing(kStrip, matrix.width);
    for (int64_t row = 0; row < queries_.size(); ++row) {
      if (row % kStrip == 0) grad_queries_.give(row, outgoing.strip(0));
      outgoing.write(row % kStrip, static_cast<float>(head_.rule().scale), matrix, queries_.begin + row);
    }
  }

 private:
  void read_softmax() {
    const HeadMatrix max = head_.matrix(AttentionGrad::kMax);
    const HeadMatrix sum = head_.matrix(AttentionGrad::kSum);
    const HeadMatrix out_matrix = head_.matrix(AttentionGrad::kOut);
    const Block out(queries_.size(), out_matrix.width);
    out.read(out_matrix, queries_);
    for (int64_t row = 0; row < queries_.size(); ++row) {
      const float total = *sum.row<float>(queries_.begin + row);
      max_[row] = *max.row<float>(queries_.begin + row);
      inverse_sum_[row] = total == 0 ? 0 : 1 / total;
      Floats products = splat(0);
      for (int64_t at = 0; at < out.padded(); at += kLanes) {
        products = hn::MulAdd(load(out.row(row) + at), load(grad_out_.rows.row(row) + at), products);
      }
      mean_grad_[row] = hn::ReduceSum(kTag, products);
    }
  }

  // The softmax's backward pass: turns scores into probabilities after dropout, and their gradients into the
  // scores' gradients.
  void through_softmax(const TileMasks& masks, int64_t row, float* HWY_RESTRICT weights,
                       float* HWY_RESTRICT grads) const {
    const Range keys = masks.keys();
    const Floats dropout_scale = splat(static_cast<float>(head_.rule().dropout_scale));
    for (int64_t lane = 0; lane < kStrip; lane += kLanes) {
      const Floats max = load(&max_[row + lane]);
      const Floats inverse_sum = load(&inverse_sum_[row + lane]);
      const Floats mean_grad = load(&mean_grad_[row + lane]);
      for (int64_t key = keys.begin, at = lane; key < keys.end; ++key, at += kStrip) {
        const Floats unmasked = hn::Mul(exp_of_gap(hn::Sub(load(weights + at), max)), inverse_sum);
        const Floats weight = masks.where_seen(key, lane, unmasked, splat(0));
        const Floats factor = masks.where_kept(key, lane, dropout_scale);
        store(hn::Mul(weight, factor), weights + at);
        store(hn::Mul(weight, hn::MulSub(load(grads + at), factor, mean_grad)), grads + at);
      }
    }
  }

  void add_to_keys(const float* tile, const Block& rows, Range strip, Range keys, const Block& sums) const {
    for (int64_t column = 0; column < sums.padded(); column += kStrip) {
      multiply({tile, kStrip, 1}, rows.strip(strip.begin - queries_.begin, column), keys.size(), strip.size(),
               ones_.data(), sums.strip(keys.begin, column));
    }
  }

  void add_to_bias(const float* grads, Range strip, Range keys) const {
    const auto scale = static_cast<float>(head_.rule().bias_scale);
    // Only the sums along diagonals have more columns than there are keys.
    const int64_t last_query = grad_bias_.width - head_.launch()[prim::kKey].shape[2];
    for (int64_t query = strip.begin; query < strip.end; ++query, ++grads) {
      float* to = grad_bias_.row<float>(query) + keys.begin + (last_query == 0 ? 0 : last_query - query);
      for (int64_t key = 0; key < keys.size(); ++key) to[key] += scale * grads[key * kStrip];
    }
  }

  const AttentionHead& head_;
  Range queries_;
  QueryOperand scaled_queries_;
  QueryOperand grad_out_;
  Strips grad_queries_;
  HeadMatrix grad_bias_;
  std::array<float, kStrip> ones_;
  std::array<float, kBlockQueries> max_{};
  std::array<float, kBlockQueries> inverse_sum_{};
  std::array<float, kBlockQueries> mean_grad_{};  // of a query's weights, under those weights
};

// One key head's work: a piece for each block of queries of each head in its group.
class KeyHead {
 public:
  KeyHead(const Launch& launch, int64_t index)
      : launch_(launch),
        group_(launch[prim::kQuery].shape[1] / launch[prim::kKey].shape[1]),
        first_head_(index * group_),
        queries_{0, launch[prim::kQuery].shape[2]} {}

  int64_t pieces() const { return group_ * ceil_div(queries_.size(), kBlockQueries); }

  void add_share(int64_t share, int64_t shares, const KeySums& sums) const {
    sums.keys.clear({0, sums.count});
    sums.values.clear({0, sums.count});
    for (int64_t piece = share; piece < pieces(); piece += shares) {
      const AttentionHead head = member(piece % group_);
      const Range queries = queries_.part(piece / group_ * kBlockQueries, kBlockQueries);
      const QueryBlock block(head, queries);
      for_tiles(head, queries, [&](Range strip, const TileMasks& masks, const KeyBlock& keys) FOOTHILL_LANES {
        block.add_tile(strip, masks, keys, sums);
      });
      block.write();
    }
  }

  void clear_grad_bias() const {
    if (!launch_[AttentionGrad::kGradBias].present()) return;
    for (int64_t head = 0; head < group_; ++head) {
      const HeadMatrix matrix = member(head).matrix(AttentionGrad::kGradBias);
      for (int64_t row = 0; row < launch_[AttentionGrad::kGradBias].shape[2]; ++row) {
        std::fill_n(matrix.row<float>(row), matrix.width, 0.0F);
      }
    }
  }

  void write(const KeySums& sums) const {
    const HeadMatrix keys = member(0).key_matrix(AttentionGrad::kGradKey);
    const HeadMatrix values = member(0).key_matrix(AttentionGrad::kGradValue);
    for (int64_t key = 0; key < sums.count; ++key) {
      sums.keys.write(key, 1, keys, key);
      sums.values.write(key, 1, values, key);
    }
  }

 private:
  AttentionHead member(int64_t head) const {
    return {launch_, launch_.as<AttentionGrad>().rule, first_head_ + head};
  }

  const Launch& launch_;
  int64_t group_;
  int64_t first_head_;
  Range queries_;
};

void add_block(const Block& to, const Block& from, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = 0; at < to.padded(); at += kLanes) {
      store(hn::Add(load(to.row(row) + at), load(from.row(row) + at)), to.row(row) + at);
    }
  }
}

void run_in_shares(const Launch& launch, int64_t key_heads, int64_t shares) {
  std::deque<KeySums> sums;
  for (int64_t part = 0; part < key_heads * shares; ++part) sums.emplace_back(launch);
  parallel_parts(key_heads * shares, [&](int64_t part) {
    KeyHead(launch, part / shares).add_share(part % shares, shares, sums[part]);
  });
  parallel_parts(key_heads, [&](int64_t index) {
    const KeySums& total = sums[index * shares];
    for (int64_t share = 1; share < shares; ++share) {
      add_block(total.keys, sums[index * shares + share].keys, total.count);
      add_block(total.values, sums[index * shares + share].values, total.count);
    }
    KeyHead(launch, index).write(total);
  });
}

}  // namespace

void attention_backward(const Launch& launch) {
  const int64_t key_heads = launch[prim::kKey].shape[0] * launch[prim::kKey].shape[1];
  const int64_t shares = std::min(ceil_div(kMinParts, key_heads), KeyHead(launch, 0).pieces());
  // Two parts of one head could write the same row of the bias gradient.
  if (shares > 1 && !launch[AttentionGrad::kGradBias].present()) {
    return run_in_shares(launch, key_heads, shares);
  }
  parallel_parts(key_heads, [&](int64_t index) {
    const KeyHead head(launch, index);
    const KeySums sums(launch);
    head.clear_grad_bias();
    head.add_share(0, 1, sums);
    head.write(sums);
  });
}

}  // namespace foothill::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace foothill::cpu {
namespace {

HWY_EXPORT(attention_backward);

class AttentionGradKernel final : public AttentionKernelBase {
  void run(const Launch& launch) const override { HWY_DYNAMIC_DISPATCH(attention_backward)(launch); }
};

const Registration<prim::AttentionGrad, AttentionGradKernel> kAttentionGrad;

}  // namespace
}  // namespace foothill::cpu
#endif
