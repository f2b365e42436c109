// A copy from bf16 to fp16 that runs at the speed of a plain one.
#pragma once

#include <string_view>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

// Operands: from (bf16), to (fp16). They have one shape, and any strides.
struct CopyAsF16 {
  static constexpr std::string_view kName = "copy_as_f16";
};

// Plan::write, through that kernel where the dtypes are its own.
void copy_to_fp16(const Tensor& to, const Tensor& from);

}  // namespace foothill::prim
