// The layouts that the attention operators name in a string.
#pragma once

#include "ops/core/parameters.h"

namespace foothill::ops {

// B is the batch, S the sequence, N the heads, D the head size, H is N * D, and T is all sequences end to
// end.
class AttentionLayout {
 public:
  // `choices` lists the layouts that the operator has.
  explicit AttentionLayout(const Text& name, std::string_view choices = "BSH, SBH, BSND, BNSD, TND");

  bool is_packed() const { return order_ == Order::tnd || order_ == Order::ntd; }
  bool has_batch() const { return !is_packed() && order_ != Order::nsd; }

  // Checks the three against one another. Gives them as [B, N, S, D], where B is 1 for TND.
  std::array<Tensor, 3> split(const In& query, const In& key, const In& value, const Int& heads) const;
  // The same for one tensor.
  Tensor with_heads(const Tensor& x, Name name, const Int& heads) const;
  // The same without checks.
  Tensor heads_first(const Tensor& x, int64_t heads) const;
  // From [B, N, S, D] to this layout.
  Tensor laid_out(const Tensor& heads_first) const;
  // This layout's shape for [B, N, S, D].
  Dims shape_of(const Dims& heads_first) const;

 private:
  enum class Order : uint8_t { bsh, sbh, bsnd, bnsd, nbsd, nsd, tnd, ntd };

  bool joins_heads() const { return order_ == Order::bsh || order_ == Order::sbh; }
  int rank() const { return joins_heads() || !has_batch() ? 3 : 4; }

  Order order_;
};

}  // namespace foothill::ops
