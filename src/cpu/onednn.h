// Candidates from oneDNN, for the work at which it beats gemm.h: 16-bit floats and int8 on processors that
// multiply them natively, and convolutions whose groups are too narrow to be matrices.
#pragma once

#include "cpu/gemm/gemm.h"
#include "cpu/kernel.h"
#include "device/tile_math.h"

namespace foothill::cpu::onednn {

Prepared prepare_matmul(const Launch& launch, bool forced);
Prepared prepare_convolution(const Launch& launch, bool forced);
// As TileMath::product, but null unless the processor multiplies the matrices natively.
TileMath::Product prepare_tile_product(const View& a, const View& b, const View& c, bool accumulate);

// Whether the processor multiplies int8 without saturating. If so, `multiply_int8` does that on the calling
// thread.
bool has_int8();
void multiply_int8(ProductShape shape, const Matrix& a, const Matrix& b, Accumulator<int32_t> c);

}  // namespace foothill::cpu::onednn
