// Candidates from oneDNN, for the work at which it beats gemm.h: 16-bit floats on processors that multiply
// them natively, and convolutions whose groups are too narrow to be matrices.
#pragma once

#include "cpu/kernel.h"
#include "device/tile_math.h"

namespace foothill::cpu::onednn {

Prepared prepare_matmul(const Launch& launch, bool forced);
Prepared prepare_convolution(const Launch& launch, bool forced);
// As TileMath::product, but null unless the processor multiplies the matrices natively.
TileMath::Product prepare_tile_product(const View& a, const View& b, const View& c, bool accumulate);

}  // namespace foothill::cpu::onednn
