// Where a tensor's elements lie. Offsets and strides count elements, so nibbles for the 4-bit types.
#pragma once

#include <cstddef>
#include <optional>

#include "base/dims.h"
#include "base/dtype.h"

namespace foothill {

inline constexpr int64_t kCacheLine = 64;

// A half-open range of addresses.
struct ByteRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  static ByteRange at(const void* address, size_t bytes) {
    return {.begin = reinterpret_cast<uintptr_t>(address),
            .end = reinterpret_cast<uintptr_t>(address) + bytes};
  }

  bool contains(ByteRange other) const { return begin <= other.begin && other.end <= end; }
  bool intersects(ByteRange other) const { return begin < other.end && other.begin < end; }
  size_t size() const { return end - begin; }
};

struct View {
  std::byte* base = nullptr;  // a device address: only a back end may dereference it
  int64_t offset = 0;
  Dims shape;
  Dims strides;
  DType dtype = DType::undefined;  // undefined marks an absent optional operand

  static View dense(std::byte* base, const Dims& shape, DType dtype) {
    return {.base = base, .offset = 0, .shape = shape, .strides = dense_strides(shape), .dtype = dtype};
  }

  bool present() const { return dtype != DType::undefined; }
  int rank() const { return shape.size(); }
  int64_t numel() const { return shape.product(); }

  // Row-major without gaps. Strides of unit axes never matter, here or below.
  bool is_dense() const;
  bool has_dense_rows() const { return rank() == 0 || shape.back() <= 1 || strides.back() == 1; }

  // From the lowest byte touched to the highest; empty for an empty view.
  ByteRange extent() const;

  // Whether two index tuples reach one element.
  bool overlaps_itself() const;

  // The same elements in row-major order under another shape, if strides can express that.
  std::optional<View> reshaped(const Dims& new_shape) const;
  View permuted(const Dims& order) const;
};

// Whether both reach the same address for every index tuple.
bool same_elements(const View& a, const View& b);

// Refuses a caller's view whose size or span overflows; the methods above rely on it.
void check_view(const View& view);

}  // namespace foothill
