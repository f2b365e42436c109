// Which of a head's tensors each mode leaves out of the VariantPack.
#pragma once

#include <string_view>
#include <vector>

#include "abi/atb/interface.h"

namespace foothill::abi {

using Omitted = std::vector<std::string_view>;

template <class Param>
Omitted omitted_tensors(const Param& /*param*/) {
  return {};
}

inline Omitted omitted_tensors(const atb::infer::PagedAttentionParam& param) {
  Omitted names;
  if (param.mlaVHeadSize != 0) names.emplace_back("valueCache");
  if (param.maskType == 0) names.emplace_back("mask");
  if (param.calcType != 1) names.emplace_back("qSeqLens");
  if (param.quantType == 0) names.insert(names.end(), {"kDescale", "vDescale"});
  return names;
}

inline Omitted omitted_tensors(const atb::infer::SelfAttentionParam& param) {
  constexpr int kPrefixEncoder = 4;
  Omitted names;
  if (param.calcType != kPrefixEncoder) names = {"blockTables", "kvSeqLen"};
  if (param.maskType == 0) names.emplace_back("mask");
  return names;
}

inline Omitted omitted_tensors(const atb::infer::ReshapeAndCacheParam& param) {
  constexpr int kKeyOnly = 1;
  return param.kvCacheCfg == kKeyOnly ? Omitted{"value", "valueCache", "valueCacheOut"} : Omitted{};
}

inline Omitted omitted_tensors(const atb::infer::LinearParam& param) {
  return param.enAccum ? Omitted{} : Omitted{"accum"};
}

}  // namespace foothill::abi
