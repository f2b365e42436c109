// What the runtime needs to know of torch_npu, and to tell it.
#pragma once

namespace foothill::abi {

// For aclInit, which torch_npu calls just before it reads these variables.
void settle_torch_npu_variables();

// Whether torch_npu launches its work from a thread of its own.
bool torch_npu_has_queue();

}  // namespace foothill::abi
