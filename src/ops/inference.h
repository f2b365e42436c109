// What the operators of attention for inference share.
#pragma once

#include "ops/attention_parts.h"

namespace foothill::ops {

struct Inference {
  Source docs;
  const In& query;
  const In& key;
  const In& value;
  const In& pse;
  const In& mask;
  Ints query_lengths;
  Ints key_lengths;
  Int heads;
  Int key_heads;
  Real scale;
  Text layout;
  Int inner_precise;
  Sparse mode = Sparse::mask;
  Int pre_tokens{Name{}};
  Int next_tokens{Name{}};
  In block_table{Name{}};
  Int block_size{Name{}};
  In query_rope{Name{}};
  In key_rope{Name{}};
  In sink{Name{}};
};

// Gives the logarithm of each query's sum of exp(score), as [B, N, S, 1], or [T, N, 1] for TND.
Tensor infer(const Inference& call, const Out& out);

// The same, with the rules of FusedInferAttentionScore.
void infer_fused(Inference call, bool wants_log_sum, const Out& out, const Out& log_sum_out);

}  // namespace foothill::ops
