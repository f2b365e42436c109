// Losses against several labels for each sample: CTC and the multi-label margin.
#include <algorithm>
#include <cmath>

#include "ops/index/indexing.h"
#include "ops/training/loss.h"
#include "prim/reduce/ctc.h"
#include "prim/reduce/scan.h"
#include "prim/reduce/sort.h"

namespace foothill::ops {
namespace {

class Alignments {
 public:
  Alignments(const In& logProbs, const In& targets, const Ints& inputLengths, const Ints& targetLengths,
             const Int& blank, bool zero_infinity)
      : labels_(targets), ctc_{.zero_infinity = zero_infinity} {
    logProbs.expect(kFloats);
    logProbs.expect_rank(2, 3);
    targets.expect(kIntegers | kFloats);
    targets.expect_rank(1, 2);
    scores_ =
        cast(logProbs.rank() == 2 ? logProbs.unsqueeze(1) : Tensor(logProbs), compute_type(logProbs.dtype()));
    ctc_.blank = blank.within(0, scores_.size(2) - 1);
    inputLengths.expect_size(batch());
    targetLengths.expect_size(batch());
    const bool padded = targets.rank() == 2;
    if (padded) targets.expect_shape({batch(), targets.size(1)});
    int64_t first = 0;
    for (int64_t index = 0; index < batch(); ++index) {
      const int64_t room = padded ? targets.size(1) : targets.numel() - first;
      const int64_t steps = Int(inputLengths.name(), inputLengths[index]).within(0, scores_.size(0));
      const int64_t labels = Int(targetLengths.name(), targetLengths[index]).within(0, room);
      ctc_.sequences.push_back({steps, first, labels});
      first += padded ? room : labels;
      states_ = std::max(states_, 2 * labels + 1);
    }
  }

  void assign_losses(const Out& losses, const Out& alpha) const {
    expect_results(losses, alpha);
    const Results results = record(alpha.shape(), false);
    losses = results.losses.as(losses.shape());
    alpha = results.alpha;
  }

  // The forward pass is recomputed, since 16 bits cannot hold its logarithms closely enough.
  Tensor gradient(const In& dlosses, const In& losses, const In& alpha) const {
    expect_results(losses, alpha);
    dlosses.expect(kFloats);
    dlosses.expect_numel(batch());
    return record(alpha.shape(), true).gradient * dlosses.as({batch(), 1});
  }

 private:
  int64_t batch() const { return scores_.size(1); }

  // torch_npu rounds the last axis of logAlpha up on most chips.
  void expect_results(const In& losses, const In& logAlpha) const {
    losses.expect_present();
    logAlpha.expect_present();
    losses.expect_numel(batch());
    logAlpha.expect(kFloats);
    logAlpha.expect_rank(3);
    logAlpha.expect_shape({batch(), scores_.size(0), std::max(states_, logAlpha.size(2))});
  }

  struct Results {
    Tensor losses;
    Tensor alpha;
    Tensor gradient;
  };

  Results record(const Dims& alpha_shape, bool with_gradient) const {
    Plan& plan = scores_.plan();
    const DType dtype = scores_.dtype();
    Results results{plan.empty({batch()}, dtype), plan.empty(alpha_shape, dtype),
                    with_gradient ? plan.empty(scores_.shape(), dtype) : Tensor()};
    plan.record(ctc_, {.reads = {scores_, cast(labels_, DType::i64)},
                       .writes = {results.losses, results.alpha, results.gradient}});
    return results;
  }

  Tensor scores_;
  Tensor labels_;
  prim::Ctc ctc_;
  int64_t states_ = 1;
};

// For each row, the sum of max(0, bound - value) over every pair of a bound and a value. Sorting the values
// saves forming the pairs; f64 makes up for the cancellation.
Tensor summed_shortfalls(const Tensor& values, const Tensor& bounds) {
  const Tensor sorted = prim::sort(values, 1, prim::Order::ascending).first;
  const Tensor counts = prim::search_sorted(sorted, bounds, false);
  const Tensor sums =
      prim::gather(prim::scan(prim::ReduceOp::sum, sorted, 1), 1, counts - 1, {.skipped = prim::kNoIndex});
  return prim::sum(where(greater(counts, 0), bounds * counts - sums, 0), {1});
}

}  // namespace

ACLNN_OP(CtcLoss, "aclnn_ctc_loss.h", In logProbs, In targets, Ints inputLengths, Ints targetLengths,
         Int blank, Flag zeroInfinity, Out negLogLikelihoodOut, Out logAlphaOut) {
  Alignments(logProbs, targets, inputLengths, targetLengths, blank, zeroInfinity)
      .assign_losses(negLogLikelihoodOut, logAlphaOut);
}

ACLNN_OP(CtcLossBackward, "aclnn_ctc_loss_backward.h", In gradOut, In logProbs, In targets, Ints inputLengths,
         Ints targetLengths, In negLogLikelihood, In logAlpha, Int blank, Flag zeroInfinity, Out out) {
  const Alignments alignments(logProbs, targets, inputLengths, targetLengths, blank, zeroInfinity);
  out = alignments.gradient(gradOut, negLogLikelihood, logAlpha).as(logProbs.shape());
}

// torch_npu adds to `blank` the number of classes times the longest target.
NAMED_OP(CTCLossV2, In log_probs, In targets, Ints input_lengths, Ints target_lengths, Out neg_log_likelihood,
         Out log_alpha, Attr<Int> blank, Opt<Attr<Flag>> zero_infinity) {
  log_probs.expect_rank(3);
  const Int plain(blank.name(), blank % std::max<int64_t>(log_probs.size(2), 1));
  Alignments(log_probs, targets, input_lengths, target_lengths, plain, zero_infinity.or_else(false))
      .assign_losses(neg_log_likelihood, log_alpha);
}

NAMED_OP(CTCLossV2Grad, In grad_out, In log_probs, In targets, Ints input_lengths, Ints target_lengths,
         In neg_log_likelihood, In log_alpha, Out grad, Attr<Int> blank, Opt<Attr<Flag>> zero_infinity) {
  const Alignments alignments(log_probs, targets, input_lengths, target_lengths, blank,
                              zero_infinity.or_else(false));
  grad = alignments.gradient(grad_out, neg_log_likelihood, log_alpha).as(log_probs.shape());
}

// A row of `target` lists classes up to its first -1.
ACLNN_OP(MultilabelMarginLoss, "aclnn_multilabel_margin_loss.h", In self, In target, Int reduction, Out out,
         Out isTarget) {
  self.expect(kFloats);
  self.expect_rank(0, 2);
  target.expect(kIndices);
  const Dims shape = {self.rank() == 2 ? self.size(0) : 1, self.rank() == 0 ? 1 : self.size(-1)};
  require(shape[1] > 0, "Tensor self of shape {} has no classes.", self.shape());
  self.rank() == 2 ? target.expect_shape(shape) : target.expect_numel(shape[1]);
  const prim::IndexRule rule{.name = "target", .skipped = -1};
  prim::check_index(target, shape[1], rule);
  Plan& plan = self.plan();
  const Tensor listed =
      cast(prim::scan(prim::ReduceOp::product, greater_equal(target.as(shape), 0), 1), DType::boolean);
  const Tensor labels = where(listed, target.as(shape), -1);
  const Tensor marked = plan.copy(plan.full(shape, false, DType::boolean));
  prim::scatter(marked, 1, labels, plan.full({}, true, DType::boolean), prim::Combine::replace, rule);
  // As in PyTorch, a pair with a NaN adds nothing.
  const Tensor x = cast(self.as(shape), DType::f64);
  const Tensor own = prim::gather(x, 1, labels, rule);
  const Tensor losses = summed_shortfalls(where(marked | not_equal(x, x), INFINITY, -x),
                                          where(listed & equal(own, own), 1 - own, -INFINITY)) /
                        shape[1];
  out = reduce_loss(self.rank() == 2 ? losses : losses.as({}), reduction);
  isTarget.expect_numel(marked.numel());
  isTarget = marked.as(isTarget.shape());
}

}  // namespace foothill::ops
