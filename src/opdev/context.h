// Turns a call into what authors' functions read.
#pragma once

#include "foothill/registration.h"
#include "ops/core/by_name.h"

namespace foothill::opdev {

// The registry outlives any dlclose, so the code that it points at must too.
void keep_loaded(void* function);

gert::RuntimeAttrs readable(const ops::Attributes& attributes);
gert::Tensor operand(const View& view, void* data);
// Only a constant has its values.
std::vector<gert::Tensor> readable(std::span<Descriptor* const> descriptors, const char* role);

}  // namespace foothill::opdev
