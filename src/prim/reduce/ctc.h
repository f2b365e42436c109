// Connectionist temporal classification (Graves et al., 2006): the loss of a labelling, over all its
// alignments.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace foothill::prim {

// Reads log-probabilities [T, N, C] and i64 labels, of any shape. Writes the losses [N], the forward
// variables [N, T, at least 2 * labels + 1], and optionally the gradient of each loss [T, N, C]. As in
// PyTorch, that is the gradient of the scores before their log-softmax. All but the labels are f32, or all
// are f64.
struct Ctc {
  struct Sequence {
    int64_t steps;
    int64_t first_label;
    int64_t labels;
  };

  static constexpr std::string_view kName = "ctc";
  std::vector<Sequence> sequences;
  int64_t blank;
  bool zero_infinity;  // an impossible labelling has gradients of 0, not NaN
};

}  // namespace foothill::prim
