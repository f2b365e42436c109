#include "prim/copy_as_f16.h"

#include "plan/plan.h"

namespace foothill::prim {

void copy_to_fp16(const Tensor& to, const Tensor& from) {
  const bool suits = from.dtype() == DType::bf16 && to.dtype() == DType::f16;
  if (suits && to.plan().try_record(CopyAsF16{}, {.reads = {from}, .writes = {to}})) return;
  to.plan().write(to, from);
}

}  // namespace foothill::prim
