// What the versions of FlashAttentionScore and its gradient share.
#pragma once

#include <optional>

#include "ops/core/parameters.h"
#include "prim/random/random.h"

namespace foothill::ops {

// Each version has the arguments up to `sparse_mode`, and some of the rest.
struct FlashAttention {
  const In& query;
  const In& key;
  const In& value;
  const In& pse;
  const In& drop_mask;
  const In& padding_mask;
  const In& atten_mask;
  const Ints& prefix;
  Real scale;
  Real keep_prob;
  Int pre_tokens;
  Int next_tokens;
  Int heads;
  Text layout;
  Int inner_precise;
  Int sparse_mode;

  Int pse_type{Name{}, 1};
  Ints query_start{Name{}};
  Ints key_start{Name{}};
  Ints query_ends{Name{"actualSeqQLenOptional"}};
  Ints key_ends{Name{"actualSeqKvLenOptional"}};
  In query_rope{Name{}};
  In key_rope{Name{}};
  Text softmax_layout{Name{}};
  In sink{Name{}};
  std::optional<prim::RandomKey> dropout_key;  // for versions that draw their own mask
};

struct FlashAttentionSaved {
  const In& grad_out;
  const In& softmax_max;
  const In& softmax_sum;
  const In& out;
};

struct FlashAttentionGradients {
  const Out& query;
  const Out& key;
  const Out& value;
  const Out& pse;
  Out sink{Name{}};
  Out query_rope{Name{}};
  Out key_rope{Name{}};
};

void flash_attention(const FlashAttention& call, const Out& softmax_max, const Out& softmax_sum,
                     const Out& out);
void flash_attention_backward(const FlashAttention& call, const FlashAttentionSaved& saved,
                              const FlashAttentionGradients& gradients);

}  // namespace foothill::ops
