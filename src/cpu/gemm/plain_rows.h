#pragma once

#include <optional>

#include "cpu/gemm/gemm.h"

namespace foothill::cpu {

// A left factor as dense rows of its compute type, which products read where they lie. It is copied if need
// be, once for all the tiles that would each convert or transpose it.
template <class T>
class PlainRows {
 public:
  PlainRows(const Matrix& a, int64_t rows, int64_t depth);

  const Matrix& matrix() const { return matrix_; }

 private:
  Matrix matrix_;
  std::optional<Scratch<T>> copy_;
};

}  // namespace foothill::cpu
