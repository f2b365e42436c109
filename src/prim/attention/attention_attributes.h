// Attention and its gradient, as fused primitives. prim/attention/attention.h records them.
//
// With s = scale * query key' + bias_scale * bias, over the keys that a query sees:
//   max = the largest of s and the sink; sum = exp(sink - max) + the sum of exp(s - max);
//   out = dropout(exp(s - max) / sum) value.
// A query that sees nothing has the lowest float as its max, and zero as its sum and its result.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/dims.h"
#include "base/dtype.h"

namespace foothill::prim {

// Further than any key lies from any query.
inline constexpr int64_t kFarDiagonal = 2 * kMaxElements;

struct AttentionParams {
  double scale = 1;
  double bias_scale = 1;
  // Query i sees key j if j - i lies between these, both included, and `mask` is zero there.
  int64_t first_diagonal = -kFarDiagonal;
  int64_t last_diagonal = kFarDiagonal;
  // last_diagonal does not hide this many leading keys.
  int64_t prefix = 0;
  // Where in `dropout_mask` the bits for [B, N, Sq, Sk] start, and the factor for the weights that they keep.
  int64_t first_bit = 0;
  double dropout_scale = 1;
  // How many queries and keys one element of `mask` stands for.
  int64_t mask_rows = 1;
  int64_t mask_columns = 1;
};

// For a launch of several sequences, whose lengths are data. Sequence p lies in batch p of each operand whose
// first axis is longer than 1, and its queries and keys are counted from its own first ones.
struct VarlenParams {
  int64_t count = 0;
  // The diagonals are counted from the last query and the last key, as a causal step of decoding needs.
  bool from_end = false;
  // A query's row of the bias and the mask is its row of `query`, and likewise for a key's column.
  bool masks_in_place = false;
  // The scales and offsets lie in pages like the keys, and not in a batch for each sequence.
  bool paged_scales = false;
  // What u8 keys and values hold: one of the 8-bit floats.
  DType codes = DType::undefined;
  std::string_view pages_name = "blockTable";  // for a fault's message; must outlive the launch
};

// The operands that both primitives start with. G divides N, and the last three may be absent.
enum AttentionOperand : uint8_t {
  kQuery,        // [B, N, Sq, D]
  kKey,          // [B, G, Sk, D]
  kValue,        // [B, G, Sk, E]
  kBias,         // [B or 1, N or 1, Sq or 1, Sk]
  kMask,         // the same shapes; bool or u8
  kDropoutMask,  // a dropout mask
};

struct Attention {
  static constexpr std::string_view kName = "Attention";
  enum Operand : uint8_t {
    kSink = kDropoutMask + 1,  // f32 [N], or absent
    // Without `sequences`, all from here to kValueOffset are absent. With it, any may be.
    // These four are i32 or i64 [P]. Sequences start at 0 and fill their axes unless these say otherwise.
    // Those that share a batch of queries come in order. A query outside them all sees nothing.
    kQueryStarts,
    kQueryCounts,
    kKeyStarts,
    kKeyCounts,
    // i32 or i64 [P or more, M]. The first axis of key and value then counts pages of Sk tokens, of which
    // this lists each sequence's. A row of theirs may lie in pieces, as [pages, G, Sk, pieces, width].
    kPages,
    // Laid out like the key. Its rows continue the key's, so the query's are as wide as both.
    kKeyRope,
    // f32, with four axes that are the key's or of length 1. A key is (stored + offset) * scale, where
    // `stored` may also be i8 or 8-bit floats.
    kKeyScale,
    kKeyOffset,
    kValueScale,
    kValueOffset,
    kOut,  // [B, N, Sq, E]
    kMax,  // f32 [B, N, Sq, copies]
    kSum,
  };
  AttentionParams rule;
  std::optional<VarlenParams> sequences;
};

struct AttentionGrad {
  static constexpr std::string_view kName = "AttentionGrad";
  enum Operand : uint8_t {
    kGradOut = kDropoutMask + 1,
    kOut,
    kMax,  // f32 [B, N, Sq, 1]
    kSum,
    kGradQuery,
    kGradKey,
    kGradValue,
    kGradBias,  // f32 [B, N, Sq or 1, Sk]; or [B, N, 1, Sq + Sk - 1], for its diagonals' sums; or absent
  };
  AttentionParams rule;
};

}  // namespace foothill::prim
