// Values that nobody can guess.
#pragma once

#include <unistd.h>

#include "base/error.h"

namespace foothill {

template <class T>
T random_bits() {
  T value{};
  check_invariant(getentropy(&value, sizeof value) == 0, "The host gave no random bytes.");
  return value;
}

}  // namespace foothill
