#include "prim/linalg/factorize.h"

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <vector>

#include "cpu/elements.h"
#include "cpu/kernel.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

using Kind = prim::Factorize::Kind;

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

// One matrix of a stack.
template <class T>
auto matrix_of(const View& stack, int64_t index) {
  using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const int64_t rows = stack.shape[1];
  const int64_t columns = stack.rank() > 2 ? stack.shape[2] : 1;
  return Eigen::Map<RowMajor>(data<T>(stack) + index * rows * columns, rows, columns);
}

template <class T>
Matrix<T> inverse(const Matrix<T>& a, int64_t index) {
  const Eigen::PartialPivLU<Matrix<T>> lu(a);
  if ((lu.matrixLU().diagonal().array() == T(0)).any()) fault("Matrix {} is singular.", index);
  return lu.inverse();
}

template <class T>
Matrix<T> cholesky(const Matrix<T>& a, int64_t index) {
  const Eigen::LLT<Matrix<T>> llt(a);
  if (llt.info() != Eigen::Success) fault("Matrix {} is not positive definite.", index);
  return llt.matrixL();
}

template <class T>
void log_determinant(const Matrix<T>& a, T& sign, T& logarithm) {
  sign = 1;
  logarithm = 0;
  if (a.size() == 0) return;
  const Eigen::PartialPivLU<Matrix<T>> lu(a);
  sign = static_cast<double>(lu.permutationP().determinant());
  for (const T pivot : lu.matrixLU().diagonal()) {
    sign = pivot == T(0) ? T(0) : sign * (pivot / std::abs(pivot));
    logarithm += std::log(std::abs(pivot));
  }
}

// The first `columns` columns of Q, and as many rows of R.
template <class T>
std::pair<Matrix<T>, Matrix<T>> qr(const Matrix<T>& a, int64_t columns) {
  Matrix<T> q = Matrix<T>::Identity(a.rows(), columns);
  if (a.size() == 0) return {q, Matrix<T>(columns, a.cols())};
  const Eigen::HouseholderQR<Matrix<T>> factors(a);
  q.applyOnTheLeft(factors.householderQ());
  return {q, factors.matrixQR().topRows(columns).template triangularView<Eigen::Upper>()};
}

// Adds orthonormal columns to `basis` until it has `columns`.
Matrix<double> completed(const Matrix<double>& basis, int64_t columns) {
  if (basis.cols() == columns) return basis;
  Matrix<double> whole = qr(basis, columns).first;
  whole.leftCols(basis.cols()) = basis;
  return whole;
}

void svd(const Matrix<double>& a, const Launch& launch, int64_t index) {
  auto u = matrix_of<double>(launch[1], index);
  auto values = matrix_of<double>(launch[2], index);
  auto v = matrix_of<double>(launch[3], index);
  if (a.size() == 0) {
    u.setIdentity();
    v.setIdentity();
  } else if (!a.allFinite()) {
    for (auto* result : {&u, &values, &v}) result->setConstant(std::numeric_limits<double>::quiet_NaN());
  } else {
    const Eigen::BDCSVD<Matrix<double>, Eigen::ComputeThinU | Eigen::ComputeThinV> factors(a);
    if (factors.info() != Eigen::Success) fault("The singular values of matrix {} did not converge.", index);
    u = completed(factors.matrixU(), u.cols());
    values = factors.singularValues();
    v = completed(factors.matrixV(), v.cols());
  }
}

template <class T>
void factorize_one(const Launch& launch, int64_t index) {
  const Matrix<T> a = matrix_of<T>(launch[0], index);
  switch (launch.as<prim::Factorize>().kind) {
    case Kind::inverse: matrix_of<T>(launch[1], index) = inverse(a, index); return;
    case Kind::cholesky: matrix_of<T>(launch[1], index) = cholesky(a, index); return;
    case Kind::log_determinant:
      return log_determinant(a, data<T>(launch[1])[index], data<T>(launch[2])[index]);
    case Kind::qr: {
      const auto [q, r] = qr(a, launch[1].shape[2]);
      matrix_of<T>(launch[1], index) = q;
      matrix_of<T>(launch[2], index) = r;
      return;
    }
    case Kind::svd:
      if constexpr (!kIsComplex<T>) svd(a, launch, index);
  }
}

class FactorizeKernel final : public Kernel {
  bool may_fault(const Launch& /*launch*/) const override { return true; }

  std::string_view declines(const Launch& launch) const override {
    const bool is_svd = launch.as<prim::Factorize>().kind == Kind::svd;
    return is_svd && is_complex(launch[0].dtype) ? "the SVD of a complex matrix" : "";
  }

  // A later matrix may fault, so results are held back until all are known.
  void run(const Launch& launch) const override {
    Launch staged = launch;
    std::vector<std::vector<std::byte>> results;
    for (Operand& operand : staged.operands) {
      if (operand.access == Access::read || !operand.view.present()) continue;
      View& view = operand.view;
      view = View::dense(results.emplace_back(bytes_of(view.dtype, view.numel())).data(), view.shape,
                         view.dtype);
    }
    const View& a = launch[0];
    const int64_t cost = bytes_of(a.dtype, a.shape[1] * a.shape[2]) * std::min(a.shape[1], a.shape[2]);
    parallel_for(a.shape[0], cost + 1, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        is_complex(a.dtype) ? factorize_one<Complex>(staged, index) : factorize_one<double>(staged, index);
      }
    });
    for (size_t i = 0; i < results.size(); ++i) std::ranges::copy(results[i], data(launch[i + 1]));
  }
};

const Registration<prim::Factorize, FactorizeKernel> kFactorize;

}  // namespace
}  // namespace foothill::cpu
