// The plan's private data structures.
#pragma once

#include "plan/plan.h"

namespace foothill {

struct Plan::Temporary {
  int64_t bytes;
  // The Map and instruction whose value it is, until something overwrites it; -1 for any other temporary.
  int step = -1;
  int value = -1;
  bool stored = false;  // whether that Map also writes it to memory
};

struct Plan::Assignment {
  Tensor to;
  Tensor from;
};

}  // namespace foothill
