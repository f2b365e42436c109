// Batch norm in the parts between which several devices exchange their statistics.
#include "ops/norm/norm_shapes.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {
namespace {

Tensor sample_counts(const In& counts, DType dtype) {
  counts.expect(kReals);
  return cast(counts.as({counts.numel(), 1}), compute_type(dtype));
}

// Two statistics of [devices, C], and how many values each device has of a channel.
Tensor device_counts(const In& first, const In& second, const In& counts) {
  expect_floats({first, second});
  first.expect_rank(2);
  second.expect_shape(first.shape());
  counts.expect_numel(first.size(0));
  return sample_counts(counts, first.dtype());
}

void update_checked(const InOut& running, const Tensor& current, double momentum) {
  running.expect(kFloats);
  running.expect_shape(current.shape());
  update_running(running, current, momentum);
}

}  // namespace

ACLNN_OP(BatchNormStats, "aclnn_batch_norm_stats.h", In input, Real eps, Out meanOut, Out invstdOut) {
  expect_floats({input, meanOut, invstdOut});
  const Tensor units = batch_units(input);
  const auto [mean, squares] = prim::moments(units, {0, 2, 3});
  assign_statistic(meanOut, mean);
  assign_statistic(invstdOut, rsqrt(squares / (units.size(0) * units.size(3)) + *eps));
}

ACLNN_OP(BatchNormReduce, "aclnn_batch_norm_reduce.h", In x, Out sum, Out squareSum) {
  x.expect(kFloats);
  const Tensor units = batch_units(x);
  sum = prim::sum(units, {0, 2, 3});
  squareSum = prim::sum_of_squares(units, {0, 2, 3});
}

ACLNN_OP(BatchNormGatherStatsWithCounts, "aclnn_batch_norm_gather_stats_with_counts.h", In input, In mean,
         In invstd, Opt<InOut> runningMean, Opt<InOut> runningVar, Real momentum, Real eps, In counts,
         Out meanAll, Out invstdAll) {
  input.expect_rank(2, kMaxRank);
  const Tensor per_device = device_counts(mean, invstd, counts);
  mean.expect_shape({counts.numel(), input.size(1)});
  // A device with no values may have any statistics.
  const auto summed = [&](const Tensor& each) {
    return prim::sum(where(greater(per_device, 0), each * per_device, 0), {0});
  };
  const Tensor total = prim::sum(per_device, {0});
  const Tensor center = summed(mean) / total;
  const Tensor gap = mean - center;
  const Tensor squares = summed(1 / (invstd * invstd) - *eps + gap * gap);
  meanAll = center;
  invstdAll = rsqrt(squares / total + *eps);
  update_checked(runningMean, center, momentum);
  update_checked(runningVar, squares / (total - 1), momentum);
}

// The running variance follows the biased one
// (op-plugin:test/test_base_ops/test_batchnorm_gather_stats_update.py).
ACLNN_OP(SyncBatchNormGatherStats, "aclnn_sync_batch_norm_gather_stats.h", In totalSum, In totalSquareSum,
         In sampleCount, InOut mean, InOut variance, Real32 momentum, Real32 eps, Out batchMean,
         Out batchInvstd) {
  const Tensor total = prim::sum(device_counts(totalSum, totalSquareSum, sampleCount), {0});
  const Tensor center = prim::sum(totalSum, {0}) / total;
  const Tensor spread = maximum(prim::sum(totalSquareSum, {0}) / total - center * center, 0);
  batchMean = center;
  batchInvstd = rsqrt(spread + *eps);
  update_checked(mean, center, momentum);
  update_checked(variance, spread, momentum);
}

// eps is already in invstd.
ACLNN_OP(BatchNormElemt, "aclnn_batch_norm_elemt.h", In input, Opt<In> weight, Opt<In> bias, In mean,
         In invstd, Real eps, Out output) {
  expect_floats({input, weight, bias, mean, invstd});
  require(eps >= 0, "eps is {}, but must not be negative.", *eps);
  const Tensor units = batch_units(input);
  const Tensor rstd = per_channel(invstd, input);
  const Tensor multiplier = weight.present() ? rstd * per_channel(weight, input) : rstd;
  const Tensor y = (units - per_channel(mean, input)) * multiplier;
  output = (bias.present() ? y + per_channel(bias, input) : y).as(input.shape());
}

ACLNN_OP(BatchNormReduceBackward, "aclnn_batch_norm_backward_reduce.h", In gradOut, In input, In mean,
         In invstd, Opt<In> weight, Flag inputG, Flag weightG, Flag biasG, Opt<Out> sumDy, Opt<Out> sumDyXmu,
         Opt<Out> gradWeight, Opt<Out> gradBias) {
  expect_floats({gradOut, input, mean, invstd, weight});
  gradOut.expect_shape(input.shape());
  const Tensor units = batch_units(input);
  const Dims channels = {input.size(1)};
  weight.expect_shape(channels);
  const Tensor rstd = per_channel(invstd, input);
  const prim::NormGradients sums = prim::channel_norm_grad({.dy = batch_units(gradOut),
                                                            .x = units,
                                                            .weight = {},
                                                            .mean = per_channel(mean, input),
                                                            .rstd = full_like(rstd, 1),
                                                            .wants_dx = false},
                                                           true);
  assign_if(inputG, sumDy, sums.dbias, channels);
  assign_if(inputG, sumDyXmu, sums.dweight, channels);
  assign_if(weightG, gradWeight, sums.dweight.as(channels) * invstd, channels);
  assign_if(biasG, gradBias, sums.dbias, channels);
}

ACLNN_OP(BatchNormElemtBackward, "aclnn_batch_norm_elemt_backward.h", In gradOut, In input, In mean,
         In invstd, Opt<In> weight, In sumDy, In sumDyXmu, In counter, Out gradInput) {
  expect_floats({gradOut, input, mean, invstd, weight, sumDy, sumDyXmu});
  gradOut.expect_shape(input.shape());
  const Tensor units = batch_units(input);
  const Tensor total = prim::sum(sample_counts(counter, input.dtype()), {0});
  const Tensor rstd = per_channel(invstd, input);
  const Tensor multiplier = weight.present() ? rstd * per_channel(weight, input) : rstd;
  const Tensor shift = per_channel(sumDy, input) / total;
  const Tensor tilt = per_channel(sumDyXmu, input) / total * rstd * rstd;
  gradInput = ((batch_units(gradOut) - shift - (units - per_channel(mean, input)) * tilt) * multiplier)
                  .as(input.shape());
}

}  // namespace foothill::ops
