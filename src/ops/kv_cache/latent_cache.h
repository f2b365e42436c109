// What the operators that normalize keys and then cache them share.
#pragma once

#include "ops/kv_cache/kv_cache.h"

namespace foothill::ops {

// RMS norm along the last axis, in fp32.
Tensor rms_norm_fp32(const Tensor& x, const In& gamma, double epsilon);

// The slots of tokens that fill whole blocks, given each token's block and its place in its sequence. A
// negative block marks padding, and one past the cache faults.
Tensor slots_in_blocks(const Tensor& blocks, const Tensor& positions, const KvCache& cache, Name name);

// How a cacheMode that begins with PA lays tokens out.
struct Paging {
  bool by_blocks;  // the index has an entry for each block, and not for each token
  bool nz;
};

// `plain` is the operator's word for the layout that is not NZ.
Paging paging_of(const Text& mode, std::string_view plain);

}  // namespace foothill::ops
