// The bundled OpenBLAS, which is loaded when it is first needed. It runs on the calling thread.
#pragma once

#include <string_view>
#include <type_traits>

#include "cpu/elements.h"

namespace foothill::cpu::lapack {

inline constexpr int kRowMajor = 101;
inline constexpr int kColumnMajor = 102;

void* symbol(std::string_view library, char type, std::string_view name);

// Calls `library`'s routine for T, as LAPACKE_sgetrf. The arguments' types must be the routine's own.
template <class T, class Result, class... Arguments>
Result call(std::string_view library, std::string_view name, Arguments... arguments) {
  const char type = kIsComplex<T> ? 'z' : std::is_same_v<T, float> ? 's' : 'd';
  return reinterpret_cast<Result (*)(Arguments...)>(symbol(library, type, name))(arguments...);
}

}  // namespace foothill::cpu::lapack
