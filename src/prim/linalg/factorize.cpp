#include "prim/linalg/factorize.h"

#include <algorithm>
#include <array>

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {
namespace {

using Kind = Factorize::Kind;

// `shapes` are those of one matrix's results.
std::array<Tensor, 3> factorize(Kind kind, const Tensor& a, std::initializer_list<Dims> shapes) {
  const DType working = is_complex(a.dtype()) ? DType::c128 : DType::f64;
  const Dims batch = a.shape().first(a.rank() - 2);
  const Dims count{batch.product()};
  std::array<Tensor, 3> stacked;
  std::array<Tensor, 3> results;
  for (size_t i = 0; const Dims& shape : shapes) {
    stacked[i] = a.plan().empty(count.joined(shape), working);
    results[i] = stacked[i].as(batch.joined(shape));
    ++i;
  }
  a.plan().record(Factorize{kind}, {.reads = {cast(a, working).as(count.joined(a.shape().last(2)))},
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
  const auto results = factorize(Kind::qr, a, {{a.size(-2), inner}, {inner, a.size(-1)}});
  return {results[0], results[1]};
}

std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& a, bool complete) {
  const int64_t rows = a.size(-2);
  const int64_t columns = a.size(-1);
  const int64_t count = std::min(rows, columns);
  const auto [u, values, v] = factorize(
      Kind::svd, a, {{rows, complete ? rows : count}, {count}, {columns, complete ? columns : count}});
  return {u, values, v};
}

}  // namespace foothill::prim
