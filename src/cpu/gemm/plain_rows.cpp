#include "cpu/gemm/plain_rows.h"

#include <algorithm>

#include "cpu/copy/tile_copy.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {

template <class T>
PlainRows<T>::PlainRows(const Matrix& a, int64_t rows, int64_t depth) : matrix_(a) {
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  constexpr int64_t kTerms = 2 * kLine;
  constexpr int64_t kRows = 128;
  if (a.is_plain()) return;
  // An odd number of cache lines spreads the rows over the cache's sets.
  const int64_t pitch = (ceil_div(depth, kLine) | 1) * kLine;
  T* copy = copy_.emplace(rows * pitch).get();
  matrix_ = {copy, pitch, false, compute_type(a.dtype)};
  const LineReader<T> read(a);
  if (!a.transposed) {
    parallel_for(rows, 2 * depth * sizeof(T), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) read(row, 0, depth, copy + row * pitch);
    });
    return;
  }
  parallel_for(ceil_div(depth, kTerms), 2 * kTerms * rows * sizeof(T), [&](int64_t begin, int64_t end) {
    const Scratch<T> tile(kTerms * kRows);
    for (int64_t k = begin * kTerms; k < end * kTerms; k += kTerms) {
      const int64_t terms = std::min(kTerms, depth - k);
      for (int64_t row = 0; row < rows; row += kRows) {
        const int64_t count = std::min(kRows, rows - row);
        for (int64_t i = 0; i < terms; ++i) {
          if (const T* line = read(k + i, row, count, &tile[i * kRows]); line != &tile[i * kRows])
            std::copy_n(line, count, &tile[i * kRows]);
        }
        move_tile(reinterpret_cast<std::byte*>(copy + row * pitch + k), {pitch, 1},
                  reinterpret_cast<std::byte*>(tile.get()), {1, kRows}, count, terms, sizeof(T));
      }
    }
  });
}

template class PlainRows<float>;
template class PlainRows<double>;

}  // namespace foothill::cpu
