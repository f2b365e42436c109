// Writing and reading a key-value cache by slots. A slot counts the tokens through all blocks.
#pragma once

#include "ops/core/op.h"

namespace foothill::ops {

enum class CacheLayout : uint8_t {
  by_token,  // [blocks, block size, a token's axes...]
  nz,        // [blocks, pieces of a token..., block size, width of a piece]
};

// Time and workspace go by the tokens moved, unless a private format has reordered the cache.
class KvCache {
 public:
  KvCache(const In& cache, CacheLayout layout);
  // A cache of any other layout, given a view of it as [blocks, block size, a token's axes...].
  KvCache(const In& cache, const Tensor& by_token);

  // A cache of one head, as latent attention has. Besides the unit axis `head`, it is [blocks, block size,
  // width], or [tokens, width]. With `nz` it keeps that shape, though its blocks are in CacheLayout::nz.
  static KvCache of_one_head(const In& cache, int head, int64_t width, bool nz);

  int64_t blocks() const { return view_.size(0); }
  int64_t block_size() const { return view_.size(1); }
  int64_t slots() const { return blocks() * block_size(); }
  int64_t token_size() const { return token_shape().product(); }

  // Refuses tokens of another size. `name` is for the message.
  void expect_token_size(int64_t size, Name name) const;
  void expect_blocks_of(const KvCache& keys) const;

  // Converts and stores one token for each of `slots`, which come from `checked_slots`. The cache must be an
  // operator's output.
  void write(const Tensor& slots, const Tensor& tokens) const;
  // [slots, token size], with zeros for the slot -1.
  Tensor read(const Tensor& slots) const;

 private:
  Dims token_shape() const { return view_.shape().last(view_.rank() - 2); }

  In cache_;
  Tensor view_;
  Tensor copy_;  // what `view_` is a view of, if that is not the cache's own memory
};

// The slots as i64, of which a negative one marks a token that is only padding. One that is not below `count`
// faults here, and so before any cache is written.
Tensor checked_slots(const Tensor& slots, Name name, int64_t count);

// Key and value are [tokens, ...]. The value and its cache may be absent.
void write_paged_cache(const In& key, const In& value, const Out& key_cache, const Out& value_cache,
                       const In& slots, CacheLayout layout);

// Fills key and value [tokens, ...] with the tokens of one sequence after another. A block that the table
// lacks reads as zeros, and rows after the last sequence keep their values.
struct CacheReading {
  In key_cache;
  In value_cache;
  In table;    // [sequences, blocks]
  In lengths;  // [sequences], or their bounds [sequences + 1] if `cumulative`
  In starts;   // optional: each sequence begins with the block that holds this token
  bool cumulative;
  CacheLayout layout;
};
void read_paged_cache(const CacheReading& reading, const Out& key, const Out& value);

}  // namespace foothill::ops
