// One query head of an attention launch: where its rows lie, and which keys each query sees and keeps.
#pragma once

#include <algorithm>

#include "cpu/kernel.h"
#include "prim/attention.h"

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

  template <class T>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(first) + index * stride;
  }

  std::byte* first = nullptr;  // null for an absent operand
  int64_t stride = 0;
  int64_t width = 0;
  DType dtype;
};

class AttentionHead {
 public:
  // `index` counts through the heads of all batches.
  AttentionHead(const Launch& launch, const prim::AttentionRule& rule, int64_t index);

  const prim::AttentionRule& rule() const { return rule_; }
  int64_t number() const { return number_; }
  HeadMatrix matrix(size_t operand) const { return {launch_[operand], batch_, number_}; }
  HeadMatrix key_matrix(size_t operand) const { return {launch_[operand], batch_, number_ / group_}; }

  // No query of `queries` sees a key outside this range.
  Range reach(Range queries) const;
  // True only if every query sees every key.
  bool sees_all(Range queries, Range keys) const;
  bool drops() const { return launch_[prim::kKept].present(); }

  // For each query, a word with a bit for each of up to kWordKeys keys.
  void seen_words(Range queries, Range keys, uint32_t* words) const;
  void kept_words(Range queries, Range keys, uint32_t* words) const;

  // `scores` has a row of `stride` floats for each key, and a column for each query.
  void add_bias(Range queries, Range keys, float* scores, int64_t stride) const;

 private:
  bool bias_hides() const { return bias_.first != nullptr && rule_.bias_scale > 0; }

  const Launch& launch_;
  const prim::AttentionRule& rule_;
  int64_t index_;
  int64_t batch_;
  int64_t number_;
  int64_t group_;
  int64_t key_count_;
  HeadMatrix bias_;
  HeadMatrix hidden_;
};

// What the forward and backward kernels share: f32, f16 and bf16 operands, in any layout with dense rows.
class AttentionKernelBase : public Kernel {
  std::string_view declines(const Launch& launch) const override;
  bool accepts(const Launch& launch, size_t operand, const View& view) const override;
};

}  // namespace foothill::cpu
