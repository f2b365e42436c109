// Records attention. prim/attention/attention_attributes.h gives the formula and the shapes.
#pragma once

#include "plan/tensor.h"
#include "prim/attention/attention_attributes.h"

namespace foothill::prim {

struct AttentionInputs {
  Tensor query, key, value, bias, mask, dropout_mask, sink;
  AttentionParams rule;
};

struct AttentionResults {
  Tensor out, max, sum;
};

struct AttentionGradients {
  Tensor query, key, value, bias;
};

struct Dequantization {
  Tensor scale, offset;
};

// Sequences of different lengths, for inference. Attention's operands give the shapes.
struct Sequences {
  VarlenParams rule;
  Tensor query_starts, query_counts, key_starts, key_counts;
  Tensor pages, key_rope;
  Dequantization key, value;
};

// These write into tensors that the caller brings, so that those may be views in any layout.
void attention(const AttentionInputs& in, const AttentionResults& results);
// One launch, whose workspace does not depend on the lengths. It faults on a length or page out of range.
void attention(const AttentionInputs& in, const Sequences& sequences, const AttentionResults& results);
void attention_backward(const AttentionInputs& in, const AttentionResults& results, const Tensor& grad_out,
                        const AttentionGradients& gradients);

// The softmax of scores that are held whole, along their last axis. Minus infinity hides a key.
struct SoftmaxStatistics {
  Tensor max, sum;
};
SoftmaxStatistics softmax_statistics(const Tensor& scores);
Tensor softmax_weights(const Tensor& scores, const Tensor& largest, const Tensor& total);

Tensor sink_gradient(const Tensor& sink, const AttentionResults& results, const Tensor& grad_out);

}  // namespace foothill::prim
