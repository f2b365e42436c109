// The keys and values of attention for inference: paged, quantised, or after a shared prefix.
#pragma once

#include "ops/attention_layout.h"
#include "ops/inference.h"
#include "prim/attend.h"

namespace foothill::ops {

struct InferenceKeys {
  Tensor key;
  Tensor value;
  std::vector<Span> spans;
  prim::Sequences sequences;  // all but the spans and the diagonals

  int64_t key_size() const { return key.shape().last(key.rank() - 3).product(); }
  int64_t value_size() const { return value.shape().last(value.rank() - 3).product(); }
};

// `query` has its heads first.
InferenceKeys keys_of(const Inference& call, const AttentionLayout& layout, const Tensor& query,
                      int64_t sequences);

}  // namespace foothill::ops
