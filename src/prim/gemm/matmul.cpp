#include "prim/gemm/matmul.h"

#include "base/error.h"
#include "plan/plan.h"
#include "prim/elementwise.h"
#include "prim/reduce/reduce.h"

namespace foothill::prim {
namespace {

DType working_type(const Tensor& a, const Tensor& b) {
  const DType dtype = compute_type(promote(a.dtype(), b.dtype()));
  return dtype == DType::boolean ? DType::i64 : dtype;
}

// The kernel converts the model floats as it goes.
DType kernel_type(DType dtype, DType working) {
  return working == DType::f32 && kModelFloats.has(dtype) ? dtype : working;
}

Dims batch_of(const Tensor& x) { return x.shape().first(x.rank() - 2); }

// A few long sums are cut into a batch of shorter ones, which threads can share.
constexpr int64_t kFewSums = 64 * 64;
constexpr int64_t kTermsOfPart = 8192;

Tensor record(const Tensor& a, const Tensor& b, const Tensor& bias, DType dtype, Precision precision) {
  const Dims batch = broadcast_shapes(batch_of(a), batch_of(b));
  const Dims shape = batch.joined({a.size(-2), b.size(-1)});
  check_shape(shape);
  // A batch that shares one b is a single taller product.
  if (!batch.empty() && batch_of(b).product() == 1) {
    const Dims tall = {batch.product() * a.size(-2), a.size(-1)};
    if (a.view().reshaped(tall) || a.size(-2) <= kGemvMaxRows) {
      return record(a.as(tall), b.as(b.shape().last(2)), bias, dtype, precision).as(shape);
    }
  }
  if (const int64_t parts = a.size(-1) / kTermsOfPart;
      batch.empty() && parts >= 4 && shape.product() <= kFewSums) {
    const int64_t cut = parts * kTermsOfPart;
    const DType wide = compute_type(dtype);
    const Tensor sums = record(a.narrow(1, 0, cut).as({shape[0], parts, kTermsOfPart}).transpose(0, 1),
                               b.narrow(0, 0, cut).as({parts, kTermsOfPart, shape[1]}), {}, wide, precision);
    const int64_t rest = a.size(1) - cut;
    return cast(
        sum(sums, {0}) + record(a.narrow(1, cut, rest), b.narrow(0, cut, rest), bias, wide, precision),
        dtype);
  }
  if (!bias.present() && b.size(-1) <= kGemvMaxRows && a.size(-2) > kGemvMaxRows) {
    return record(b.transpose(-1, -2), a.transpose(-1, -2), bias, dtype, precision).transpose(-1, -2);
  }
  const Tensor product = a.plan().empty(shape, dtype);
  a.plan().record(Matmul{precision}, {.reads = {a.broadcast(batch.joined(a.shape().last(2))),
                                                b.broadcast(batch.joined(b.shape().last(2))), bias},
                                      .writes = {product}});
  return product;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, DType result, Precision precision) {
  require(a.rank() >= 2 && b.rank() >= 2 && a.size(-1) == b.size(-2),
          "Shapes {} and {} cannot be multiplied as matrices.", a.shape(), b.shape());
  const DType working = working_type(a, b);
  const auto operand = [&](const Tensor& x) { return cast(x, kernel_type(x.dtype(), working)); };
  return cast(record(operand(a), operand(b), operand(bias).broadcast({b.size(-1)}),
                     kernel_type(result, working), precision),
              result);
}

Tensor matmul(const Tensor& a, const Tensor& b, Precision precision) {
  return matmul(a, b, {}, compute_type(promote(a.dtype(), b.dtype())), precision);
}

}  // namespace foothill::prim
