// Cuts a launch of Attention into blocks of rows, and shares them among the threads.
#pragma once

#include "base/function_ref.h"
#include "cpu/attention/attention_head.h"

namespace foothill::cpu {

// Checks the lengths and pages first. Every row of the result is in exactly one block.
void for_each_block(const Launch& launch, FunctionRef<void(const AttentionHead&, Range rows)> attention);

}  // namespace foothill::cpu
