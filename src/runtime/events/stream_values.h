// Words of device memory that streams write and wait for. torch_npu builds its external events on them.
#pragma once

#include "runtime/stream.h"

namespace foothill::runtime {

void write_value(Stream& stream, void* address, uint64_t value);
// Holds the stream's later work back until the word equals `value`.
void wait_for_value(Stream& stream, void* address, uint64_t value);

}  // namespace foothill::runtime
