// The calling thread's machine stack.
#pragma once

#include <cstdint>
#include <string>

namespace foothill::observe {

// The innermost instruction on it that is in neither Foothill nor the C and C++ libraries; 0 if none is.
uintptr_t native_caller();

// Its file:line, if the program has debug information and addr2line is installed. Otherwise its binary and
// the offset in that.
std::string describe_instruction(uintptr_t address);

}  // namespace foothill::observe
