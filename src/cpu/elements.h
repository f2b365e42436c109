// The C++ types of the six compute types.
#pragma once

#include <complex>
#include <cstdint>
#include <cstring>

#include "base/dtype.h"

namespace foothill::cpu {

// A stored bool. Unlike C++'s, any byte is valid, and all but zero are true.
struct StoredBool {
  StoredBool() = default;
  StoredBool(bool value) : byte(value ? 1 : 0) {}
  explicit operator bool() const { return byte != 0; }
  uint8_t byte;
};

using Complex = std::complex<double>;

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, Complex> || std::is_same_v<T, std::complex<float>>;

// Calls visit.template operator()<T>() with the C++ type of a compute type.
template <class Visit>
auto with_compute_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::boolean: return visit.template operator()<StoredBool>();
    case DType::i64: return visit.template operator()<int64_t>();
    case DType::u64: return visit.template operator()<uint64_t>();
    case DType::f32: return visit.template operator()<float>();
    case DType::f64: return visit.template operator()<double>();
    default: return visit.template operator()<Complex>();
  }
}

// Element access that stays defined when a block is converted in place to another type.
template <class T>
T get(const void* block, int64_t index) {
  if constexpr (kIsComplex<T>) {  // as a whole, it would go through the stack
    return {get<typename T::value_type>(block, 2 * index), get<typename T::value_type>(block, 2 * index + 1)};
  } else {
    T value;
    std::memcpy(static_cast<void*>(&value), static_cast<const std::byte*>(block) + index * sizeof(T),
                sizeof(T));
    return value;
  }
}

template <class T>
void put(void* block, int64_t index, T value) {
  if constexpr (kIsComplex<T>) {
    put(block, 2 * index, value.real());
    put(block, 2 * index + 1, value.imag());
  } else {
    std::memcpy(static_cast<std::byte*>(block) + index * sizeof(T), &value, sizeof(T));
  }
}

}  // namespace foothill::cpu
