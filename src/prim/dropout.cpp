#include "prim/dropout.h"

#include <array>

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {

Tensor dropout_mask(Plan& plan, const DropoutMask& attributes, int64_t count, const Tensor* stored_key) {
  const Tensor mask = plan.empty({round_up(count, 128) / 8}, DType::u8);
  plan.record(attributes, {.reads = {stored_key != nullptr ? *stored_key : Tensor()}, .writes = {mask}});
  return mask;
}

Tensor unpack_bits(const Tensor& mask, int64_t first, const Dims& shape) {
  constexpr std::array<uint8_t, 8> kBits = {1, 2, 4, 8, 16, 32, 64, 128};
  const int64_t count = shape.product();
  const Tensor bytes = mask.narrow(0, first / 8, ceil_div(first % 8 + count, 8)).unsqueeze(1);
  const Tensor bits = not_equal(bytes & mask.plan().constant(kBits.data(), {8}, DType::u8), 0);
  return bits.as({bits.numel()}).narrow(0, first % 8, count).as(shape);
}

Tensor dropout(const Tensor& x, const Tensor& mask, double scale) {
  const Tensor out = x.plan().empty(x.shape(), x.dtype());
  if (x.plan().try_record(Dropout{scale}, {.reads = {x, mask}, .writes = {out}})) return out;
  return where(unpack_bits(mask, 0, x.shape()), x * scale, x * 0.0);
}

}  // namespace foothill::prim
