// The tilings of the library's functions, which host and device code share. C++17.
#pragma once

#include <cstdint>

#define FOOTHILL_TILING_FIELD(Type, name)       \
  Type name{};                                  \
  void set_##name(Type value) { name = value; } \
  Type get_##name() const { return name; }

struct TCubeTiling {
  static constexpr const char* kName = "TCubeTiling";
  FOOTHILL_TILING_FIELD(int32_t, usedCoreNum)
  FOOTHILL_TILING_FIELD(int32_t, M)
  FOOTHILL_TILING_FIELD(int32_t, N)
  FOOTHILL_TILING_FIELD(int32_t, Ka)
  FOOTHILL_TILING_FIELD(int32_t, Kb)
  FOOTHILL_TILING_FIELD(int32_t, singleCoreM)
  FOOTHILL_TILING_FIELD(int32_t, singleCoreN)
  FOOTHILL_TILING_FIELD(int32_t, singleCoreK)
  FOOTHILL_TILING_FIELD(int32_t, baseM)
  FOOTHILL_TILING_FIELD(int32_t, baseN)
  FOOTHILL_TILING_FIELD(int32_t, baseK)
  FOOTHILL_TILING_FIELD(int32_t, depthA1)
  FOOTHILL_TILING_FIELD(int32_t, depthB1)
  FOOTHILL_TILING_FIELD(int32_t, stepM)
  FOOTHILL_TILING_FIELD(int32_t, stepN)
  FOOTHILL_TILING_FIELD(int32_t, isBias)
  FOOTHILL_TILING_FIELD(int32_t, transLength)
  FOOTHILL_TILING_FIELD(int32_t, iterateOrder)
  FOOTHILL_TILING_FIELD(int32_t, shareMode)
  FOOTHILL_TILING_FIELD(int32_t, shareL1Size)
  FOOTHILL_TILING_FIELD(int32_t, shareL0CSize)
  FOOTHILL_TILING_FIELD(int32_t, shareUbSize)
  FOOTHILL_TILING_FIELD(int32_t, stepKa)
  FOOTHILL_TILING_FIELD(int32_t, stepKb)
  FOOTHILL_TILING_FIELD(int32_t, dbL0A)
  FOOTHILL_TILING_FIELD(int32_t, dbL0B)
  FOOTHILL_TILING_FIELD(int32_t, dbL0C)
  FOOTHILL_TILING_FIELD(int32_t, BatchNum)

  uint64_t GetDataSize() const { return sizeof *this; }
  void SaveToBuffer(void* to, uint64_t capacity) const {
    if (capacity >= sizeof *this) __builtin_memcpy(to, this, sizeof *this);
  }
};

struct SoftMaxTiling {
  static constexpr const char* kName = "SoftMaxTiling";
  FOOTHILL_TILING_FIELD(uint32_t, srcM)
  FOOTHILL_TILING_FIELD(uint32_t, srcK)
};

struct UnPadTiling {
  static constexpr const char* kName = "UnPadTiling";
  FOOTHILL_TILING_FIELD(uint32_t, srcHeight)
  FOOTHILL_TILING_FIELD(uint32_t, srcWidth)
};

struct TopkTiling {
  static constexpr const char* kName = "TopkTiling";
  FOOTHILL_TILING_FIELD(int32_t, tmpLocalSize)
  FOOTHILL_TILING_FIELD(int32_t, allDataSize)
};

namespace AscendC {

enum class TopKMode : uint8_t { TOPK_NORMAL, TOPK_NSMALL };

namespace tiling {
using ::SoftMaxTiling;
using ::TCubeTiling;
using ::TopkTiling;
using ::UnPadTiling;
}  // namespace tiling
}  // namespace AscendC

namespace optiling {
using ::SoftMaxTiling;
using ::TCubeTiling;
using ::TopkTiling;
using ::UnPadTiling;
}  // namespace optiling
