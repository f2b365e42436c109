#include "prim/linalg/factorize.h"

#include <algorithm>
#include <array>
#include <optional>

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {
namespace {

using Kind = Factorize::Kind;

// `shapes` are those of one matrix's results, or nothing for one that is not wanted.
std::array<Tensor, 3> factorize(Kind kind, const Tensor& a,
                                std::initializer_list<std::optional<Dims>> shapes) {
  // Up to this size fp64 costs next to nothing, and spares the rounding that a matrix's condition magnifies.
  constexpr int64_t kLargestInF64 = 32;
  const bool is_narrow =
      compute_type(a.dtype()) == DType::f32 && std::min(a.size(-2), a.size(-1)) > kLargestInF64;
  const DType working = is_complex(a.dtype()) ? DType::c128 : is_narrow ? DType::f32 : DType::f64;
  const Dims batch = a.shape().first(a.rank() - 2);
  const Dims count{batch.product()};
  std::array<Tensor, 3> stacked;
  std::array<Tensor, 3> results;
  for (size_t i = 0; const std::optional<Dims>& shape : shapes) {
    if (shape) {
      const bool is_matrix = shape->size() == 2;
      stacked[i] = a.plan().empty(count.joined(is_matrix ? Dims{(*shape)[1], (*shape)[0]} : *shape), working);
      results[i] = (is_matrix ? stacked[i].transpose(1, 2) : stacked[i]).as(batch.joined(*shape));
    }
    ++i;
  }
  a.plan().record(Factorize{kind},
                  {.reads = {cast(a, working).as(count.joined(a.shape().last(2))).transpose(1, 2)},
                   .writes = {stacked[0], stacked[1], stacked[2]}});
  return results;
}

}  // namespace

Tensor inverse(const Tensor& a) { return factorize(Kind::inverse, a, {a.shape().last(2)})[0]; }

Tensor cholesky(const Tensor& a) { return factorize(Kind::cholesky, a, {a.shape().last(2)})[0]; }

std::pair<Tensor, Tensor> log_determinant(const Tensor& a) {
  const auto results = factorize(Kind::log_determinant, a, {Dims(), Dims()});
  return {results[0], is_complex(a.dtype()) ? map(Function::real, results[1]) : results[1]};
}

std::pair<Tensor, Tensor> qr(const Tensor& a, bool complete) {
  const int64_t inner = complete ? a.size(-2) : std::min(a.size(-2), a.size(-1));
  const auto results = factorize(Kind::qr, a, {Dims{a.size(-2), inner}, Dims{inner, a.size(-1)}});
  return {results[0], results[1]};
}

std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& a, bool complete) {
  const int64_t rows = a.size(-2);
  const int64_t columns = a.size(-1);
  const int64_t count = std::min(rows, columns);
  const auto [u, values, vt] = factorize(
      Kind::svd, a,
      {Dims{rows, complete ? rows : count}, Dims{count}, Dims{complete ? columns : count, columns}});
  return {u, values, vt.transpose(-2, -1)};
}

Tensor singular_values(const Tensor& a) {
  return factorize(Kind::svd, a, {std::nullopt, Dims{std::min(a.size(-2), a.size(-1))}})[1];
}

}  // namespace foothill::prim
