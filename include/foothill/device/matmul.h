// The Matmul object. The calling core makes each product at once.
#pragma once

#include "foothill/device/launch.h"
#include "foothill/device/pipe.h"
#include "foothill/tiling_data.h"

enum class CubeFormat : uint8_t { ND, NZ, ND_ALIGN };
enum class LayoutMode : uint8_t { NONE };

// They tune the chip's schedule, and change no result.
struct MatmulConfig {};
constexpr MatmulConfig GetNormalConfig(auto... /*options*/) { return {}; }
constexpr MatmulConfig GetMDLConfig(auto... /*options*/) { return {}; }
constexpr MatmulConfig GetIBShareNormConfig(auto... /*options*/) { return {}; }
inline constexpr MatmulConfig CFG_NORM, CFG_MDL, CFG_IBSHARE_NORM;

namespace AscendC {

using ::CubeFormat;
using ::LayoutMode;

template <TPosition kPosition, CubeFormat kFormat, class Element, bool kTransposes = false,
          LayoutMode = LayoutMode::NONE, bool = false>
struct MatmulType {
  using T = Element;
  static constexpr TPosition pos = kPosition;
  static constexpr CubeFormat format = kFormat;
  static constexpr bool isTrans = kTransposes;
};

template <class A, class B, class C, class Bias = C, const MatmulConfig& = CFG_NORM>
class Matmul {
 public:
  void Init(const TCubeTiling* tiling, TPipe* /*pipe*/ = nullptr) {
    // Its atomic stores are chosen as it runs.
    detail::take_turns<A>();
    static_cast<void>(detail::uses<detail::Feature::matmul, A>);
    if (tiling == nullptr) return;
    tiling_ = *tiling;
    SetOrgShape(tiling->M, tiling->N, tiling->Ka, tiling->Kb);
    SetSingleShape(tiling->singleCoreM, tiling->singleCoreN, tiling->singleCoreK);
  }

  void SetOrgShape(int32_t m, int32_t n, int32_t k) { SetOrgShape(m, n, k, k); }
  void SetOrgShape(int32_t m, int32_t n, int32_t a_depth, int32_t b_depth, int32_t c_pitch = 0) {
    tiling_.M = m;
    tiling_.N = n;
    tiling_.Ka = a_depth;
    tiling_.Kb = b_depth;
    c_pitch_ = c_pitch != 0 ? c_pitch : n;
  }
  void SetSingleShape(int32_t m, int32_t n, int32_t k) { SetTail(m, n, k); }
  void SetTail(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    product_.rows = m < 0 ? product_.rows : m;
    product_.columns = n < 0 ? product_.columns : n;
    product_.depth = k < 0 ? product_.depth : k;
  }

  template <template <class> class Tensor>
  void SetTensorA(const Tensor<typename A::T>& tensor, bool is_transposed = false) {
    product_.a = operand<A>(tensor, is_transposed);
    next_block_ = next_result_ = 0;
  }
  template <template <class> class Tensor>
  void SetTensorB(const Tensor<typename B::T>& tensor, bool is_transposed = false) {
    product_.b = operand<B>(tensor, is_transposed);
    next_block_ = next_result_ = 0;
  }
  template <template <class> class Tensor>
  void SetBias(const Tensor<typename Bias::T>& tensor) {
    product_.bias = operand<Bias>(tensor, false);
    product_.has_bias = true;
  }
  void DisableBias() { product_.has_bias = false; }
  void ClearBias() { DisableBias(); }
  void SetQuantScalar(uint64_t bits) { product_.scale = std::bit_cast<float>(static_cast<uint32_t>(bits)); }
  void SetHF32(bool enables = false, int32_t /*rounding*/ = 0) { product_.hf32 = enables; }

  template <bool = true, template <class> class Tensor>
  void IterateAll(const Tensor<typename C::T>& to, uint8_t atomic = 0, bool is_sequential = false,
                  bool /*waits*/ = false, bool is_fake = false, detail::Site site = detail::here()) {
    if (is_fake) return;
    if (is_sequential) trap(site("IterateAll"), "Its sequential write is not built in Foothill.");
    multiply(site("IterateAll"), product_into(to, atomic));
  }

  // Without `kWaits`, one call stands for all the blocks.
  template <bool kWaits = true>
  bool Iterate(bool adds_to_last = false, detail::Site site = detail::here()) {
    if (adds_to_last) trap(site("Iterate"), "Its partial sums are not built in Foothill.");
    next_result_ = kWaits ? next_block_ : 0;
    const bool has_more = !kWaits || next_block_ < row_blocks() * column_blocks();
    next_block_ = has_more ? next_block_ + 1 : 0;
    return has_more;
  }

  template <bool = true, template <class> class Tensor>
  void GetTensorC(const Tensor<typename C::T>& to, uint8_t atomic = 0, bool is_sequential = false,
                  detail::Site site = detail::here()) {
    const int64_t block = next_result_++;
    const bool rows_first = tiling_.iterateOrder == 0;
    const int64_t row = (rows_first ? block % row_blocks() : block / column_blocks()) * tiling_.baseM;
    const int64_t column = (rows_first ? block / row_blocks() : block % column_blocks()) * tiling_.baseN;
    detail::Product part = product_into(to, atomic);
    part.rows = part.rows - row < tiling_.baseM ? part.rows - row : tiling_.baseM;
    part.columns = part.columns - column < tiling_.baseN ? part.columns - column : tiling_.baseN;
    part.a.row = row;
    part.b.column = part.bias.column = column;
    if (is_sequential || part.c.local.buffer != nullptr) {
      set_pitch(part.c, part.rows, part.columns);
    } else {
      part.c.row = row;
      part.c.column = column;
    }
    multiply(site("GetTensorC"), part);
  }

  // The product is already there, and needs no room.
  void WaitIterateAll() {}
  void End() {}
  void SetLocalWorkspace(const LocalTensor<uint8_t>& /*work*/) {}
  template <class... Where>
  void SetWorkspace(const Where&... /*where*/) {}
  void SetSubBlockIdx(uint8_t /*index*/) {}

 private:
  template <class Of, class T>
  static detail::CubeOperand operand(const GlobalTensor<T>& tensor, bool is_transposed) {
    return {.global = tensor,
            .local = {.type = detail::type_of<T>()},
            .is_transposed = is_transposed,
            .is_fractal = Of::format == CubeFormat::NZ};
  }
  template <class Of, class T>
  static detail::CubeOperand operand(const LocalTensor<T>& tensor, bool is_transposed) {
    return {.local = tensor, .is_transposed = is_transposed, .is_fractal = Of::format == CubeFormat::NZ};
  }

  static void set_pitch(detail::CubeOperand& matrix, int64_t rows, int64_t columns) {
    const int64_t lines = matrix.is_transposed ? columns : rows;
    matrix.pitch =
        matrix.is_fractal ? (lines + BLOCK_CUBE - 1) / BLOCK_CUBE * BLOCK_CUBE : rows + columns - lines;
  }

  detail::Product product_into(const auto& to, uint8_t atomic) const {
    constexpr int64_t kBlock = ONE_BLK_SIZE / sizeof(typename C::T);
    detail::Product product = product_;
    set_pitch(product.a, tiling_.M, tiling_.Ka);
    set_pitch(product.b, tiling_.Kb, tiling_.N);
    product.c = operand<C>(to, false);
    product.c.pitch =
        C::format == CubeFormat::ND_ALIGN ? (c_pitch_ + kBlock - 1) / kBlock * kBlock : c_pitch_;
    if (product.c.is_fractal) set_pitch(product.c, product.rows, product.columns);
    product.atomic = static_cast<detail::Atomic>(atomic);
    return product;
  }

  int64_t row_blocks() const { return (product_.rows + tiling_.baseM - 1) / tiling_.baseM; }
  int64_t column_blocks() const { return (product_.columns + tiling_.baseN - 1) / tiling_.baseN; }

  TCubeTiling tiling_;
  detail::Product product_{.scale = 1};
  int64_t c_pitch_ = 0;
  int64_t next_block_ = 0;
  int64_t next_result_ = 0;
};

template <class A, class B, class C, class Bias = C, const MatmulConfig& kConfig = CFG_NORM>
using MatmulImpl = Matmul<A, B, C, Bias, kConfig>;

namespace detail {

inline void start_matmuls() {}

// Each object may be followed by its tiling.
template <class Object, class... Rest>
void start_matmuls(Object& object, Rest&&... rest) {
  object.Init(nullptr);
  start_matmuls(rest...);
}

template <class Object, class Tiling, class... Rest>
  requires std::is_convertible_v<Tiling, const TCubeTiling*>
void start_matmuls(Object& object, Tiling&& tiling, Rest&&... rest) {
  object.Init(tiling);
  start_matmuls(rest...);
}

}  // namespace detail
}  // namespace AscendC

namespace matmul {
using AscendC::Matmul;
using AscendC::MatmulImpl;
using AscendC::MatmulType;
using namespace AscendC;
}  // namespace matmul

// In a mixed kernel, the cube core only serves the vector cores from here on.
#ifdef ASCENDC_CUBE_ONLY
#define REGIST_MATMUL_OBJ(pipe, workspace, ...)   \
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIC_ONLY); \
  ::AscendC::detail::start_matmuls(__VA_ARGS__)
#else
#define REGIST_MATMUL_OBJ(pipe, workspace, ...)                                          \
  if (::AscendC::detail::place().is_cube && ::AscendC::detail::place().is_mixed) return; \
  ::AscendC::detail::start_matmuls(__VA_ARGS__)
#endif
