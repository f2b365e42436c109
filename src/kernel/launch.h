// Puts a user's kernel on a stream.
#pragma once

#include "kernel/module.h"
#include "runtime/stream.h"

namespace foothill::kernel {

inline constexpr uint32_t kMaxBlocks = 65535;

// What the chip refuses is reported by the next synchronization, as a fault is.
void launch(std::shared_ptr<const Function> function, uint32_t blocks, std::span<const std::byte> arguments,
            runtime::Stream& stream);

// A copy of static lifetime, for a name that outlives its kernel in a fault.
std::string_view interned(std::string_view name);

}  // namespace foothill::kernel
