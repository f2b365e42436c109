// Sorting and merging records of a score and an index.
#pragma once

#include "foothill/device/tensor.h"
#include "foothill/tiling_data.h"

namespace AscendC {

template <class T>
void Sort32(const LocalTensor<T>& records, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
            int32_t repeats, detail::Site site = detail::here()) {
  detail::sort_groups(site("Sort32"), records, scores, indices, 32, repeats);
}

template <class T, bool kIsWhole>
void Sort(const LocalTensor<T>& records, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
          const LocalTensor<T>& /*work*/, int32_t repeats, detail::Site site = detail::here()) {
  detail::sort_groups(site("Sort"), records, scores, indices, kIsWhole ? 32 * repeats : 32,
                      kIsWhole ? 1 : repeats);
}

// These chips sort the scores as they lie.
template <class T>
void Concat(LocalTensor<T>& prepared, const LocalTensor<T>& scores, const LocalTensor<T>& /*work*/,
            int32_t /*repeats*/) {
  prepared = scores;
}

template <class T>
void Extract(const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
             const LocalTensor<T>& records, int32_t repeats, detail::Site site = detail::here()) {
  detail::extract(site("Extract"), scores, indices, records, 32 * repeats);
}

template <class T>
constexpr uint32_t GetSortLen(uint32_t count) {
  return count * 8 / sizeof(T);
}

template <class T>
constexpr uint32_t GetSortOffset(uint32_t count) {
  return GetSortLen<T>(count);
}

template <class T>
struct MrgSortSrcList {
  MrgSortSrcList() = default;
  MrgSortSrcList(const LocalTensor<T>& first, const LocalTensor<T>& second, const LocalTensor<T>& third,
                 const LocalTensor<T>& fourth)
      : src1(first), src2(second), src3(third), src4(fourth) {}

  LocalTensor<T> src1, src2, src3, src4;
};

struct MrgSort4Info {
  MrgSort4Info() = default;
  MrgSort4Info(const uint16_t* lengths, bool stops, uint16_t valid, uint16_t repeats)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(stops),
        validBit(valid),
        repeatTimes(repeats) {}

  uint16_t elementLengths[4] = {};
  bool ifExhaustedSuspension = false;
  uint16_t validBit = 0, repeatTimes = 1;
};

template <class T>
void MrgSort(const LocalTensor<T>& to, const MrgSortSrcList<T>& lists, const MrgSort4Info& info,
             detail::Site site = detail::here()) {
  detail::merge(site("MrgSort"), to, {lists.src1, lists.src2, lists.src3, lists.src4}, info.elementLengths,
                info.validBit, info.ifExhaustedSuspension, info.repeatTimes);
}

inline void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth) {
  const uint16_t* const lengths = detail::merged_lengths();
  first = lengths[0];
  second = lengths[1];
  third = lengths[2];
  fourth = lengths[3];
}

template <class T, bool kStops = false>
void MrgSort(const LocalTensor<T>& to, const MrgSortSrcList<T>& lists, const uint16_t* lengths,
             uint32_t* taken, uint16_t valid, int32_t repeats, detail::Site site = detail::here()) {
  MrgSort(to, lists, MrgSort4Info(lengths, kStops, valid, repeats), site);
  for (int list = 0; kStops && list < 4; ++list) taken[list] = detail::merged_lengths()[list];
}

struct TopKInfo {
  int32_t outter = 1, inner = 0, n = 0;
};

template <class T, bool kHasIndices = false, bool kHasFinish = false, bool = false,
          TopKMode = TopKMode::TOPK_NORMAL>
void TopK(const LocalTensor<T>& values, const LocalTensor<int32_t>& indices, const LocalTensor<T>& from,
          const LocalTensor<int32_t>& from_indices, const LocalTensor<bool>& /*finished*/, int32_t k,
          const TopkTiling& /*tiling*/, const TopKInfo& shape, bool largest = true,
          detail::Site site = detail::here()) {
  static_assert(!kHasFinish, "TopK with finished rows is not built in Foothill.");
  const detail::Local given = from_indices;
  detail::top_k(site("TopK"), values, indices, {from, shape.outter, shape.n, shape.inner},
                kHasIndices ? &given : nullptr, k, largest);
}

template <class T, bool kHasIndices = false, bool kHasFinish = false, bool = false,
          TopKMode = TopKMode::TOPK_NORMAL>
void TopK(const LocalTensor<T>& values, const LocalTensor<int32_t>& indices, const LocalTensor<T>& from,
          const LocalTensor<int32_t>& from_indices, const LocalTensor<bool>& finished,
          const LocalTensor<uint8_t>& /*work*/, int32_t k, const TopkTiling& tiling, const TopKInfo& shape,
          bool largest = true, detail::Site site = detail::here()) {
  TopK<T, kHasIndices, kHasFinish>(values, indices, from, from_indices, finished, k, tiling, shape, largest,
                                   site);
}

// Sources that serve several chips name these, which only 310P and 910 have.
#define FOOTHILL_OF_OLDER_CHIPS(Name, ...)                                            \
  template <class T>                                                                  \
  void Name(const LocalTensor<T>&, __VA_ARGS__, detail::Site site = detail::here()) { \
    trap(site(#Name), "910B and 910_93 have no instructions for region proposals.");  \
  }
FOOTHILL_OF_OLDER_CHIPS(ProposalConcat, const LocalTensor<T>&, int32_t, int32_t)
FOOTHILL_OF_OLDER_CHIPS(ProposalExtract, const LocalTensor<T>&, int32_t, int32_t)
FOOTHILL_OF_OLDER_CHIPS(RpSort16, const LocalTensor<T>&, int32_t)
FOOTHILL_OF_OLDER_CHIPS(MrgSort4, const MrgSortSrcList<T>&, const MrgSort4Info&)
#undef FOOTHILL_OF_OLDER_CHIPS

}  // namespace AscendC
