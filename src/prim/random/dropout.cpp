#include "prim/random/dropout.h"

#include <array>

#include "plan/plan.h"
#include "prim/elementwise.h"
#include "prim/pad.h"
#include "prim/reduce/reduce.h"

namespace foothill::prim {
namespace {

Tensor bit_values(Plan& plan) {
  constexpr std::array<uint8_t, 8> kBits = {1, 2, 4, 8, 16, 32, 64, 128};
  return plan.constant(kBits.data(), {8}, DType::u8);
}

}  // namespace

Tensor dropout_mask(Plan& plan, const DropoutMask& attributes, int64_t count, const Tensor* stored_key) {
  const Tensor mask = plan.empty({round_up(count, 128) / 8}, DType::u8);
  plan.record(attributes, {.reads = {stored_key != nullptr ? *stored_key : Tensor()}, .writes = {mask}});
  return mask;
}

Tensor unpack_bits(const Tensor& mask, int64_t first, const Dims& shape) {
  const int64_t count = shape.product();
  const Tensor bytes = mask.narrow(0, first / 8, ceil_div(first % 8 + count, 8)).unsqueeze(1);
  const Tensor bits = not_equal(bytes & bit_values(mask.plan()), 0);
  return bits.as({bits.numel()}).narrow(0, first % 8, count).as(shape);
}

Tensor pack_bits(const Tensor& bools, bool filler) {
  Plan& plan = bools.plan();
  const int64_t bytes = ceil_div(bools.numel(), 8);
  const Tensor bits = pad_to(bools.as({bools.numel()}), 0, bytes * 8, filler);
  return cast(sum(bits.as({bytes, 8}) * bit_values(plan), {1}), DType::u8);
}

Tensor dropout(const Tensor& x, const Tensor& mask, double scale) {
  const Tensor out = x.plan().empty(x.shape(), x.dtype());
  if (x.plan().try_record(Dropout{scale}, {.reads = {x, mask}, .writes = {out}})) return out;
  return where(unpack_bits(mask, 0, x.shape()), x * scale, x * 0.0);
}

}  // namespace foothill::prim
