// A racing stream, or a workspace laid over a tensor, can rewrite an operand after a kernel has checked it.
// The result may then be wrong, but a value that becomes an address must be made safe where it is used.
#pragma once

#include <algorithm>
#include <cstdint>

namespace foothill::cpu {

// The compiler may not read it again after a check.
template <class T>
T read_once(const T& value) {
  return static_cast<const volatile T&>(value);
}

inline int64_t read_within(const int64_t& value, int64_t least, int64_t most) {
  return std::max(least, std::min(read_once(value), most));
}

}  // namespace foothill::cpu
