// How the symbols of unbuilt.ini fail.
#pragma once

#include <stdexcept>

#include "abi/guard.h"
#include "abi/hccl_result.h"

namespace foothill::abi {

inline int32_t lack(std::string_view call, std::string_view feature) {
  return guard(call, [&] { not_built("{}", feature); });
}

// For a C++ interface, whose clients turn an exception into Python's.
[[noreturn]] inline void throw_lack(std::string_view symbol, std::string_view feature,
                                    std::string_view advice) {
  lack(symbol, feature);
  throw std::runtime_error(text("{} is not built in Foothill. {}", feature, advice));
}

}  // namespace foothill::abi
