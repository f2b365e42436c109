// Candidates from oneDNN, for the work at which it beats gemm.h: 16-bit floats on processors that multiply
// them natively, and convolutions whose groups are too narrow to be matrices.
#pragma once

#include "cpu/kernel.h"

namespace foothill::cpu::onednn {

Prepared prepare_matmul(const Launch& launch, bool forced);
Prepared prepare_convolution(const Launch& launch, bool forced);

}  // namespace foothill::cpu::onednn
