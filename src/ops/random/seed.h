// The seed and offset that a random operator is given.
#pragma once

#include "ops/core/op.h"
#include "prim/random/random.h"

namespace foothill::ops {

struct Seed {
  Seed(int64_t seed, int64_t offset) : given{seed, offset} {}
  // For the forms that a graph captures, whose seed and offset are in device memory.
  Seed(const In& seed, const In& offset, int64_t further)
      : given{0, further}, stored(seed.plan().empty({2}, DType::i64)) {
    int64_t place = 0;
    for (const In& part : {seed, offset}) {
      part.expect(kI64 | kU64);
      part.expect_numel(1);
      part.plan().write(stored.select(0, place++), part.as({}));
    }
  }

  prim::RandomKey given;
  Tensor stored;
};

}  // namespace foothill::ops
