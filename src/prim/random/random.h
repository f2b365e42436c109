// Random numbers. Each value depends only on the key and on its place in row-major order.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/dims.h"
#include "base/dtype.h"

namespace foothill {
class Plan;
class Tensor;
}  // namespace foothill

namespace foothill::prim {

// Any two keys give unrelated numbers. Clients advance the offset by far less than a call draws, so it
// cannot serve as a position.
struct RandomKey {
  int64_t seed = 0;
  int64_t offset = 0;
};

// A captured graph must draw new numbers at each replay, so part of its key is data: a stored key is i64 [2],
// a seed and an offset, which are added to those of the attributes. It may be absent.

// Operands: stored key; out.
struct Random {
  static constexpr std::string_view kName = "Random";
  enum class Distribution : uint8_t { uniform, normal, integers };

  RandomKey key;
  Distribution distribution = Distribution::uniform;
  // uniform: from `low` to below `high`, even after rounding
  double low = 0;
  double high = 1;
  // normal
  double mean = 0;
  double deviation = 1;
  // integers: both ends included
  int64_t least = 0;
  int64_t most = 0;
};

// Operands: out (i64, one axis).
struct Permutation {
  static constexpr std::string_view kName = "Permutation";
  RandomKey key;
};

// Operands: stored key, weights [rows, categories], out (i64) [rows, samples].
struct Multinomial {
  static constexpr std::string_view kName = "Multinomial";
  RandomKey key;
  bool replacement = false;
};

Tensor random(Plan& plan, const Random& attributes, const Dims& shape, DType dtype,
              const Tensor* stored_key = nullptr);
Tensor permutation(Plan& plan, RandomKey key, int64_t count);
Tensor multinomial(const Multinomial& attributes, const Tensor& weights, int64_t samples,
                   const Tensor* stored_key = nullptr);

}  // namespace foothill::prim
