// ATB's operations other than attention.
#pragma once

#include "ops/atb/limits.h"

namespace foothill::ops::atb {

// A cache is given twice, and is updated in place if both are the same memory.
struct UpdatedCache {
  In before;
  Out after;
};

// The value and its cache may be absent.
void reshape_and_cache(const In& key, const In& value, const UpdatedCache& keys, const UpdatedCache& values,
                       const In& slots);
void paged_cache_load(const CacheReading& reading, const Out& key, const Out& value);

// cos and sin are [tokens, head size]. A head is cut into `parts`: its two halves, or all its elements.
void rope(const In& x, const In& cos, const In& sin, const Int& parts, const Out& out);

struct Linear {
  In x;
  In weight;
  bool transposes_x;
  bool transposes_weight;
  In total;
};
void accumulate_product(const Linear& call, const Out& out);

// The offset may be absent or empty.
struct StaticScale {
  In scale;
  In offset;
};
void quantize_channels(const In& x, const StaticScale& factors, const Out& out);

struct Norm {
  In gamma;
  In beta;  // may be absent
  double epsilon;
};
void rms_norm_quant(const In& x, const Norm& norm, const StaticScale& factors, const Out& out);

// The `kept` groups of experts whose `summed` best scores add up to the most.
struct GroupChoice {
  Int groups;
  Int kept;
  Int summed;
};
// Clears the scores of the other groups.
void group_topk(const In& scores, const GroupChoice& choice, const Out& out);

struct Gate {
  In x;
  In bias;
  GroupChoice choice;
  Int k;
  bool normalizes;
  double scale;
  // Both absent, or for each expert the number of its copies, and a row that lists them.
  In copy_counts;
  In copies;
};
void fused_add_topk_div(const Gate& gate, const Out& weights, const Out& experts);

// RMS norm, quantization to int8 and a product by [N, K]. Without a scale, each token gets its own.
struct Projection {
  Norm norm;
  StaticScale factors;
  In weight;
  In descale;
  In bias;
};

struct LatentLayer {
  Projection down;  // to the latent key, its rope and the latent query, in this order
  Projection up;    // from the latent query to the heads, each followed by its rope
  Norm key_norm;
  In cos;
  In sin;
  In absorbed;  // [heads, head size, latent size]
  In slots;
  CacheLayout layout;
  UpdatedCache keys;
  UpdatedCache key_ropes;
};
void mla_preprocess(const In& x, const LatentLayer& layer, const Out& query, const Out& query_rope);

}  // namespace foothill::ops::atb
