// Joins the results of attention over different keys.
#pragma once

#include <vector>

#include "prim/attention/attention.h"

namespace foothill::ops {

struct MergedSoftmax {
  Tensor max;
  Tensor sum;
  std::vector<Tensor> weights;  // by which each part's result counts; zeros where no part saw a key

  Tensor log_sum_exp() const;
};

// A part without a sum gives its log-sum-exp as `max`. The statistics broadcast.
MergedSoftmax merge_softmaxes(const std::vector<prim::SoftmaxStatistics>& parts);

}  // namespace foothill::ops
