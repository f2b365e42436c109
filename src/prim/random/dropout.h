// Dropout masks hold one bit for each element, lowest bit first. A set bit keeps its element.
#pragma once

#include "prim/random/random.h"

namespace foothill::prim {

// Operands: stored key; mask (u8, a whole number of 16-byte blocks).
struct DropoutMask {
  static constexpr std::string_view kName = "DropoutMask";
  RandomKey key;
  double drop_prob = 0;
};

// Operands: x, mask, out.
struct Dropout {
  static constexpr std::string_view kName = "Dropout";
  double scale = 1;
};

// Padded to 128 bits, as clients allocate it.
Tensor dropout_mask(Plan& plan, const DropoutMask& attributes, int64_t count,
                    const Tensor* stored_key = nullptr);

// The bits from `first` on, as bools.
Tensor unpack_bits(const Tensor& mask, int64_t first, const Dims& shape);

// Bools in row-major order as bytes, the last of which is made up with `filler`.
Tensor pack_bits(const Tensor& bools, bool filler);
// x * scale where the mask keeps it, and x * 0 elsewhere.
Tensor dropout(const Tensor& x, const Tensor& mask, double scale);

}  // namespace foothill::prim
