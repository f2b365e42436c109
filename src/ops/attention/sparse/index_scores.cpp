#include "ops/attention/sparse/index_scores.h"

#include "ops/attention/sparse/selected_attention.h"
#include "plan/plan.h"
#include "prim/elementwise.h"
#include "prim/gemm/matmul.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {

Indexer::Indexer(const In& query, const In& key, const In& weights, Source docs) : key(key) {
  constexpr int64_t kHeadSize = 128;
  constexpr int64_t kMaxHeads = 64;
  query.expect_rank(3, 4);
  key.expect_rank(3, 4);
  expect_filled({query, key}, docs);
  key.expect_dtype_of(query);
  key.expect_shape(token_axes(key).joined({1, query.size(-1)}));
  weights.expect(kModelFloats);
  weights.expect_shape(query.shape().first(query.rank() - 1));
  expect_among(kEveryFamily, "The indexer's head size", query.size(-1), {kHeadSize}, docs);
  check_chip_limit(kA2 | kA3, query.size(-2) <= kMaxHeads, docs,
                   "The indexer has {} heads, but the most is {}.", query.size(-2), kMaxHeads);
  expect_among(kA5, "The number of the indexer's heads", query.size(-2), {8, 16, 24, 32, kMaxHeads}, docs);
  this->query = by_token(query);
  this->weights = cast(weights, DType::f32).as(this->query.shape().first(2));
}

IndexScores::IndexScores(const Indexer& indexer, Span tokens, const Tensor& keys)
    : tokens_(tokens), keys_(keys) {
  const Dims shape{keys.size(0), tokens.count / keys.size(0), indexer.query.size(1)};
  query_ = tokens.of(indexer.query).as({shape[0], shape[1] * shape[2], keys.size(2)});
  weights_ = tokens.of(indexer.weights).as(shape);
  products_ = maximum(prim::matmul(query_, keys.transpose(1, 2)), 0.0).as(shape.joined({keys.size(1)}));
}

Tensor IndexScores::values() const { return prim::matmul(weights_.unsqueeze(2), products_).squeeze(2); }

IndexerGradients::IndexerGradients(const Indexer& indexer)
    : query_(zero_sums(indexer.query)), key_(zero_sums(indexer.key)), weights_(zero_sums(indexer.weights)) {}

void IndexerGradients::add(const IndexScores& scores, const Tensor& rows, const Tensor& grad) const {
  const auto write = [&](const Tensor& all, const Tensor& own) {
    all.plan().write(scores.tokens_.of(all), own.as(all.shape().with(0, scores.tokens_.count)));
  };
  write(weights_, prim::sum(scores.products_ * grad.unsqueeze(2), {3}));
  const Tensor of_products =
      where(greater(scores.products_, 0), grad.unsqueeze(2) * scores.weights_.unsqueeze(3), 0.0)
          .as(scores.query_.shape().with(2, grad.size(2)));
  write(query_, prim::matmul(of_products, scores.keys_));
  add_to_vectors(key_, rows, prim::matmul(of_products.transpose(1, 2), scores.query_));
}

void IndexerGradients::assign(const Out& query, const Out& key, const Out& weights) const {
  query = query_.as(query.shape());
  key = key_;
  weights = weights_.as(weights.shape());
}

}  // namespace foothill::ops
