// What the operators that normalize keys and then cache them share.
#pragma once

#include "ops/core/op.h"

namespace foothill::ops {

// RMS norm along the last axis, in fp32.
Tensor rms_norm_fp32(const Tensor& x, const In& gamma, double epsilon);

// A cache of one head, as latent attention has. Time and workspace go by the tokens written.
class LatentCache {
 public:
  // Besides the unit axis `head`, the cache is [blocks, block size, width], or [tokens, width]. With `nz`, it
  // keeps that shape, but a block's elements are in the order [pieces of 32 bytes, block size, piece].
  LatentCache(const Out& cache, int head, int64_t width, bool nz);

  int64_t blocks() const { return view_.size(0); }
  int64_t block_size() const { return view_.size(1); }
  int64_t slots() const { return blocks() * block_size(); }
  void expect_blocks_of(const LatentCache& other) const;

  // Converts and stores one token for each of `slots`, which come from `checked_slots`.
  void write(const Tensor& slots, const Tensor& tokens) const;

 private:
  Out cache_;
  Tensor view_;
  int64_t pieces_ = 1;
};

// The slots of tokens that fill whole blocks, given each token's block and its place in its sequence. A
// negative block marks padding, and one past the cache faults.
Tensor slots_in_blocks(const Tensor& blocks, const Tensor& positions, const LatentCache& cache, Name name);

// How a cacheMode that begins with PA lays tokens out.
struct Paging {
  bool by_blocks;  // the index has an entry for each block, and not for each token
  bool nz;
};

// `plain` is the operator's word for the layout that is not NZ.
Paging paging_of(const Text& mode, std::string_view plain);

}  // namespace foothill::ops
