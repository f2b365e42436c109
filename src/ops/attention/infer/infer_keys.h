// The keys and values of attention for inference: paged, quantized, or after a shared prefix.
#pragma once

#include "ops/attention/infer/infer_attention.h"
#include "ops/attention/layout.h"
#include "prim/attention/attention.h"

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
