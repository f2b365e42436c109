// Normalization, y = (x - mean) * rstd * weight + bias with rstd = 1 / sqrt(variance + eps), and its
// gradients.
//
// Layer and RMS norm work on rows: x is [groups, rows, columns], and weight and bias are [groups, 1,
// columns]. Batch and group norm work on units: x is [rows, units, channels, columns], each unit has one
// mean, and weight and bias are [1, units, channels, 1]. Statistics have x's rank. All but x, y, dy and dx
// are f32 in a launch.
#pragma once

#include <string_view>

namespace foothill::prim {

// Operands: x, weight, bias; y, mean (absent for RMS norm, which takes it as zero), variance, rstd.
struct RowNorm {
  static constexpr std::string_view kName = "row_norm";
  double eps;
};

// Operands: dy, x, weight, mean (optional), rstd; dx (optional), dgain, dbias. There is one group.
struct RowNormGrad {
  static constexpr std::string_view kName = "row_norm_grad";
};

// Operands: as RowNorm's. With fixed statistics, they are x, weight, bias, mean, variance; y, rstd.
struct ChannelNorm {
  static constexpr std::string_view kName = "channel_norm";
  double eps;
  bool fixed_statistics;
};

// Operands: as RowNormGrad's.
struct ChannelNormGrad {
  static constexpr std::string_view kName = "channel_norm_grad";
  bool fixed_statistics;
};

}  // namespace foothill::prim
