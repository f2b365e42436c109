// Whether operands may touch the same bytes. Interleaved views count as overlapping, which is always safe.
#pragma once

#include "device/launch.h"

namespace foothill {

// The base, while planning, of a tensor that has no address yet. No allocation can lie there.
inline std::byte* no_address() { return reinterpret_cast<std::byte*>(uintptr_t{1} << 61); }

// Temporaries, and tensors without an address, are taken to lie apart from all else.
inline bool may_share_memory(const Operand& a, const Operand& b) {
  const auto is_placed = [](const Operand& operand) {
    return !operand.storage.is_temporary() && operand.view.base != no_address();
  };
  return a.storage == b.storage || (is_placed(a) && is_placed(b));
}

inline bool overlap(const Operand& a, const Operand& b) {
  return may_share_memory(a, b) && a.view.present() && b.view.present() &&
         a.view.extent().intersects(b.view.extent());
}

inline bool identical(const Operand& a, const Operand& b) {
  return may_share_memory(a, b) && same_elements(a.view, b.view);
}

// Whether the order of `operand`'s access and of `launch` matters.
inline bool conflicts(const Operand& operand, const Launch& launch) {
  for (const Operand& other : launch.operands) {
    if ((operand.access != Access::read || other.access != Access::read) && overlap(operand, other)) {
      return true;
    }
  }
  return false;
}

}  // namespace foothill
