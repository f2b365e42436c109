// ATB's attention operations. Tokens lie end to end, as [tokens, heads, D] or [tokens, heads * D].
#pragma once

#include "ops/atb/limits.h"

namespace foothill::ops::atb {

enum class Masking : uint8_t {
  none,
  normal,  // [sequences, queries, keys]. One of fp16 is added; one of bf16 hides where it is not zero
  alibi,   // [sequences, heads, queries, keys], which is added
  by_row,  // [tokens, keys], which is added
  causal,  // the last query sees the last key. A mask only stands for that pattern
};

struct Attention {
  In query;
  In key;
  In value;
  Int heads;
  Int key_heads;  // 0 for as many as `heads`
  double scale;
  Masking masking;
  In mask;
  Ints query_lengths;  // absent for one query in each sequence
  Ints key_lengths;
};

// For keys and values in blocks.
struct Pages {
  In table;
  In lengths{Name{}};  // on the device, in place of key_lengths
};

enum class Quantization : uint8_t {
  none,
  cache,  // a scale for each channel of the keys, and of the values
  all,    // the query too is int8, and each of its heads has a scale for the scores and one for the result
};

struct Descales {
  Quantization of;
  In key;
  In value;
};

// The rotated part of each head, which latent attention keeps apart.
struct Ropes {
  In query;
  In key;
};

// Without a value, the first `latent_size` elements of each key serve as one.
void paged_attention(const Attention& call, const Pages& pages, const Descales& descales,
                     const Int& latent_size, const Out& out);
void self_attention(const Attention& call, const Out& out);
void prefix_attention(const Attention& call, const Pages& pages, const Out& out);

// The key is also the value. `log_sum` is [tokens, heads, 1], or absent.
void latent_attention(const Attention& call, const Pages& pages, CacheLayout layout, const Ropes& ropes,
                      const Descales& descales, const Out& out, const Out& log_sum);

// The result over some of the keys, and the logarithm of its sum of exp(score), as [heads, tokens].
struct Partial {
  In out;
  In log_sum;
};

// Joins the result for these keys to `earlier`, which may be absent. A causal mask starts at the first key.
void ring_attention(const Attention& call, const Ropes& ropes, const Partial& earlier, const Out& out,
                    const Out& log_sum);

}  // namespace foothill::ops::atb
