// Sums and extremes: of pairs, blocks and repeats, of a whole tensor, and along an axis.
#pragma once

#include "foothill/device/lanes.h"

namespace AscendC {

// Numbered as foothill::ascendc::Order.
enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

#define FOOTHILL_GROUPS(Name, fold, group)                                                                \
  template <class T, bool kSetsMask = true>                                                               \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, int32_t repeats, detail::Mask mask,     \
            int32_t to_stride, int32_t block_stride, int32_t repeat_stride,                               \
            detail::Site site = detail::here()) {                                                         \
    using namespace detail;                                                                               \
    fold_repeats(site(#Name), Fold::fold, group, tensor(to, 1, to_stride),                                \
                 tensor(from, block_stride, repeat_stride), mask(kSetsMask, repeats), Order::only_value); \
  }
FOOTHILL_GROUPS(PairReduceSum, sum, 2)
FOOTHILL_GROUPS(BlockReduceSum, sum, ONE_BLK_SIZE / sizeof(T))
FOOTHILL_GROUPS(BlockReduceMax, max, ONE_BLK_SIZE / sizeof(T))
FOOTHILL_GROUPS(BlockReduceMin, min, ONE_BLK_SIZE / sizeof(T))
#undef FOOTHILL_GROUPS

#define FOOTHILL_WHOLE(Name, fold, usual_order)                                                       \
  template <class T, bool kSetsMask = true>                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, detail::Mask mask, int32_t repeats, \
            int32_t to_stride, int32_t block_stride, int32_t repeat_stride,                           \
            ReduceOrder order = ReduceOrder::usual_order, detail::Site site = detail::here()) {       \
    using namespace detail;                                                                           \
    fold_repeats(site(#Name), Fold::fold, 0, tensor(to, 1, to_stride),                                \
                 tensor(from, block_stride, repeat_stride), mask(kSetsMask, repeats),                 \
                 static_cast<Order>(order));                                                          \
  }
FOOTHILL_WHOLE(WholeReduceSum, sum, ORDER_ONLY_VALUE)
FOOTHILL_WHOLE(WholeReduceMax, max, ORDER_VALUE_INDEX)
FOOTHILL_WHOLE(WholeReduceMin, min, ORDER_VALUE_INDEX)
#undef FOOTHILL_WHOLE

template <class T, bool kSetsMask = true>
void RepeatReduceSum(const LocalTensor<T>& to, const LocalTensor<T>& from, int32_t repeats, int32_t count,
                     int32_t /*to_block_stride*/, int32_t block_stride, int32_t to_stride,
                     int32_t repeat_stride, detail::Site site = detail::here()) {
  WholeReduceSum<T, kSetsMask>(to, from, count, repeats, to_stride, block_stride, repeat_stride,
                               ReduceOrder::ORDER_ONLY_VALUE, site);
}

template <class T, bool = true>
void ReduceSum(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<T>& /*work*/,
               int32_t count, detail::Site site = detail::here()) {
  fold_all(site("ReduceSum"), detail::Fold::sum, to, detail::tensor(from), detail::first(count), false);
}

template <class T>
void ReduceSum(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<T>& /*work*/,
               detail::Mask mask, int32_t repeats, int32_t repeat_stride,
               detail::Site site = detail::here()) {
  fold_all(site("ReduceSum"), detail::Fold::sum, to, detail::tensor(from, 1, repeat_stride),
           mask(true, repeats), false);
}

#define FOOTHILL_EXTREME(Name, fold)                                                                       \
  template <class T>                                                                                       \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<T>& /*work*/,          \
            int32_t count, bool with_index = false, detail::Site site = detail::here()) {                  \
    fold_all(site(#Name), detail::Fold::fold, to, detail::tensor(from), detail::first(count), with_index); \
  }                                                                                                        \
  template <class T>                                                                                       \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<T>& /*work*/,          \
            detail::Mask mask, int32_t repeats, int32_t repeat_stride, bool with_index = false,            \
            detail::Site site = detail::here()) {                                                          \
    fold_all(site(#Name), detail::Fold::fold, to, detail::tensor(from, 1, repeat_stride),                  \
             mask(true, repeats), with_index);                                                             \
  }
FOOTHILL_EXTREME(ReduceMax, max)
FOOTHILL_EXTREME(ReduceMin, min)
#undef FOOTHILL_EXTREME

// R is the axis that is reduced, and A the one that stays.
namespace Pattern::Reduce {
struct AR {};
struct RA {};
}  // namespace Pattern::Reduce

#define FOOTHILL_ALONG_AXIS(Name, fold)                                                                      \
  template <class T, class Axes, bool = false>                                                               \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const uint32_t* shape, bool /*is_padded*/, \
            detail::Site site = detail::here()) {                                                            \
    constexpr uint32_t kBlock = ONE_BLK_SIZE / sizeof(T);                                                    \
    const detail::Matrix matrix{from, shape[0], shape[1], (shape[1] + kBlock - 1) / kBlock * kBlock};        \
    std::is_same_v<Axes, Pattern::Reduce::AR> ? fold_rows(site(#Name), detail::Fold::fold, to, matrix)       \
                                              : fold_columns(site(#Name), detail::Fold::fold, to, matrix);   \
  }                                                                                                          \
  template <class T, class Axes, bool = false>                                                               \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint8_t>& /*work*/,      \
            const uint32_t* shape, bool is_padded, detail::Site site = detail::here()) {                     \
    Name<T, Axes>(to, from, shape, is_padded, site);                                                         \
  }
FOOTHILL_ALONG_AXIS(ReduceSum, sum)
FOOTHILL_ALONG_AXIS(ReduceMax, max)
FOOTHILL_ALONG_AXIS(ReduceMin, min)
#undef FOOTHILL_ALONG_AXIS

struct SumParams {
  uint32_t outter = 1, inner = 0, n = 0;
};
using MeanParams = SumParams;

#define FOOTHILL_OF_ROWS(Name, averages)                                                                \
  template <class T, auto...>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const SumParams& shape,               \
            detail::Site site = detail::here()) {                                                       \
    detail::fold_rows(site(#Name), detail::Fold::sum, to, {from, shape.outter, shape.n, shape.inner},   \
                      averages);                                                                        \
  }                                                                                                     \
  template <class T, auto...>                                                                           \
  void Name(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint8_t>& /*work*/, \
            const SumParams& shape, detail::Site site = detail::here()) {                               \
    Name(to, from, shape, site);                                                                        \
  }
FOOTHILL_OF_ROWS(Sum, false)
FOOTHILL_OF_ROWS(Mean, true)
#undef FOOTHILL_OF_ROWS

}  // namespace AscendC
