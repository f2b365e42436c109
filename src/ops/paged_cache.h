// Keys and values that lie in blocks, of which a table lists each sequence's.
#pragma once

#include "ops/parameters.h"

namespace foothill::ops {

class PagedCache {
 public:
  // Faults, before anything else is done, if a sequence's blocks are not among those of `key`.
  PagedCache(const In& table, const Int& block_size, const Ints& lengths, const In& key, int64_t sequences,
             int64_t heads);

  int64_t length(int64_t sequence) const { return lengths_[sequence]; }

  // The first `count` tokens of a sequence, as [1, heads, count, D]. A cache is [blocks, block size, heads *
  // D], [blocks, heads, block size, D] or [blocks, heads, D / C, block size, C].
  Tensor read(const In& cache, int64_t sequence, int64_t count) const;

 private:
  Tensor blocks_of(int64_t sequence, int64_t count) const;

  Tensor table_;
  int64_t block_size_;
  int64_t heads_;
  int64_t blocks_;
  std::vector<int64_t> lengths_;
};

}  // namespace foothill::ops
