// oneDNN, for the work at which it beats gemm.h: 16-bit floats on processors that multiply them natively, and
// convolutions whose groups are too narrow to be matrices. After false, nothing has been written.
#pragma once

#include "cpu/conv/convolution.h"

namespace foothill::cpu::onednn {

// Whether oneDNN is to multiply these as they are.
bool is_native(const View& a, const View& b, prim::Precision precision);

// Takes the operands of prim::Matmul.
bool try_matmul(const View& a, const View& b, const View& bias, const View& product,
                prim::Precision precision);

bool try_convolution(const ConvolutionJob& job);

}  // namespace foothill::cpu::onednn
