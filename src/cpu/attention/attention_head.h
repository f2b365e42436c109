// One query head of an attention launch: where its rows lie, and which keys each query sees and keeps.
#pragma once

#include <algorithm>
#include <optional>

#include "cpu/kernel.h"
#include "prim/attention/attention_attributes.h"

namespace foothill::cpu {

inline constexpr int64_t kWordKeys = 32;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  // At most `count` from `first` on.
  Range part(int64_t first, int64_t count) const { return {first, std::min(end, first + count)}; }
};

// The last two axes of an operand, for one batch and head. An axis of length 1 broadcasts.
struct HeadMatrix {
  HeadMatrix(const View& view, int64_t batch, int64_t head);
  HeadMatrix(float* rows, int64_t stride, int64_t width)
      : first(reinterpret_cast<std::byte*>(rows)), stride(stride), width(width), dtype(DType::f32) {}

  // The part that starts at this row and column.
  HeadMatrix from(int64_t row, int64_t column = 0) const {
    HeadMatrix rest = *this;
    if (first != nullptr) rest.first += (row * stride + column) * bytes_of(dtype);
    return rest;
  }

  template <class T>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(first) + index * stride;
  }

  std::byte* first = nullptr;  // null for an absent operand
  int64_t stride = 0;
  int64_t width = 0;
  DType dtype;
};

// Where one sequence's queries and keys lie. Without a VarlenParams it is a whole batch.
struct Sequence {
  int64_t index;
  Range queries;
  Range keys;
};

// Its methods count queries and keys from the sequence's first ones.
class AttentionHead {
 public:
  // `index` counts through the heads of all batches.
  AttentionHead(const Launch& launch, const prim::AttentionParams& rule, int64_t index);
  // With `query`, the rows are that one query in this head and the following ones, which share their keys.
  AttentionHead(const Launch& launch, const prim::AttentionParams& rule, const prim::VarlenParams* sequences,
                const Sequence& sequence, int64_t number, std::optional<int64_t> query = {});

  const Launch& launch() const { return launch_; }
  const prim::AttentionParams& rule() const { return rule_; }
  const prim::VarlenParams* sequences() const { return sequences_; }
  const Sequence& sequence() const { return sequence_; }
  int64_t number_of(int64_t row) const { return query_ ? number_ + row : number_; }
  int64_t key_head() const {
    return number_ / (launch_[prim::kQuery].shape[1] / launch_[prim::kKey].shape[1]);
  }
  HeadMatrix matrix(size_t operand) const { return rows_from(operand, sequence_.queries.begin); }
  HeadMatrix key_matrix(size_t operand) const { return {launch_[operand], sequence_.index, key_head()}; }

  // No query of `queries` sees a key outside this range.
  Range reach(Range queries) const;
  // True only if every query sees every key.
  bool sees_all(Range queries, Range keys) const;
  bool drops() const { return launch_[prim::kDropoutMask].present(); }

  // For each query, a word with a bit for each of up to kWordKeys keys.
  void visible_words(Range queries, Range keys, uint32_t* words) const;
  void dropout_words(Range queries, Range keys, uint32_t* words) const;

  // `scores` has a row of `stride` floats for each key, and a column for each query.
  void add_bias(Range queries, Range keys, float* scores, int64_t stride) const;

 private:
  bool bias_hides() const { return bias_.first != nullptr && rule_.bias_scale > 0; }
  // The rows' query positions, which the causal band is measured from.
  Range places(Range rows) const {
    return query_ ? Range{*query_ + shift_, *query_ + shift_ + 1}
                  : Range{rows.begin + shift_, rows.end + shift_};
  }
  HeadMatrix rows_from(size_t operand, int64_t first) const;
  HeadMatrix over_scores(size_t operand) const;
  uint32_t hidden_bits(int64_t query, Range keys) const;

  const Launch& launch_;
  const prim::AttentionParams& rule_;
  const prim::VarlenParams* sequences_;
  Sequence sequence_;
  int64_t number_;
  std::optional<int64_t> query_;
  int64_t shift_;
  HeadMatrix bias_;
  HeadMatrix mask_;
};

// What the forward and backward kernels share: f32, f16 and bf16 operands, in any layout with dense rows.
class AttentionKernelBase : public Kernel {
  virtual DTypeSet dtypes_of(size_t /*operand*/) const { return kModelFloats; }
  std::string_view declines(const Launch& launch) const override;
  bool accepts(const Launch& launch, size_t operand, const View& view) const override;
};

}  // namespace foothill::cpu
