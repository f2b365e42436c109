// The gated delta rule of linear attention (Yang et al. 2024, arXiv:2412.06464).
#pragma once

#include <string_view>

namespace foothill::prim {

// For each token, a head's state S [Dv, Dk] decays, then S += beta (v - S k) k^T, and the result is S q.
// Sequences run in order, and each carries its state in fp32.
//
// Reads, in f32: q and k [T, Nk, Dk], v [T, Nv, Dv], beta [T, Nv], decay [T, Nv, 1 or Dk]. Nk divides Nv.
// Reads, in i64 and all checked: the sequences' ends [B], of which the last is T; the state that each begins
// with [B]; and where the state after each token is stored [T], which is nowhere if negative.
// Writes the results [T, Nv, Dv] in f32. Updates the states [count, Nv, Dv, Dk], in f32, f16 or bf16.
struct GatedDelta {
  static constexpr std::string_view kName = "gated_delta";
};

}  // namespace foothill::prim
