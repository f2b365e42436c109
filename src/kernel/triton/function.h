// A Triton kernel, as python/foothill/triton compiles it.
#pragma once

#include "kernel/binary.h"
#include "kernel/module.h"

namespace foothill::kernel::triton {

std::shared_ptr<const Function> load(const Binary& binary);

}  // namespace foothill::kernel::triton
