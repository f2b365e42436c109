// Philox4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"), and what is made of it
// in vectors. The seed is its key, and the offset is the upper half of its counter. Every instruction set
// gives the same bits.
#pragma once

#include <cstdint>

#include "base/view.h"
#include "prim/random/random.h"

namespace foothill::cpu {

// A group holds the first words of 16 consecutive counters, then their second words, and so on.
inline constexpr int64_t kGroupWords = 64;

prim::RandomKey whole_key(prim::RandomKey key, const View& stored);

// `first` and `count` are multiples of kGroupWords.
void random_words(prim::RandomKey key, int64_t first, int64_t count, uint32_t* words);

// One float for each word; `count` is a multiple of kGroupWords.
void uniform_floats(const uint32_t* words, int64_t count, float low, float high, float ceiling, float* out);
void normal_floats(const uint32_t* words, int64_t count, float mean, float deviation, float* out);

}  // namespace foothill::cpu
