// vllm-ascend's LoRA kernels, which its wheel holds only as a card's binaries.
#pragma once

#include "kernel/module.h"

namespace foothill::kernel {

// For a name such as bgmv_shrink_half; null for any other.
std::shared_ptr<const Function> lora_function(std::string_view name);

}  // namespace foothill::kernel
