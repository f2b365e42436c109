// How a batch of matrix products is shared among threads.
#pragma once

#include "cpu/gemm/gemm.h"

namespace foothill::cpu {

struct ProductTile {
  int64_t batch;
  int64_t row;
  int64_t column;
  ProductShape shape;
};

// Calls `body`, in parallel, on tiles of at most `widest` columns that cover `batches` products.
void for_product_tiles(int64_t batches, ProductShape shape, int64_t widest,
                       FunctionRef<void(const ProductTile&)> body);

}  // namespace foothill::cpu
