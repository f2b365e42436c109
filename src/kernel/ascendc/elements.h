// Moves and converts runs of elements, for the calls that are not elementwise.
#pragma once

#include "kernel/ascendc/core.h"

namespace foothill::ascendc {

inline constexpr DTypeSet kVectorFloats = kF16 | kF32;
inline constexpr DTypeSet kTwoOrFourBytes = kVectorFloats | kBf16 | kI16 | kU16 | kI32 | kU32;

// One of the two is its own compute type.
void convert(void* to, DType to_type, const void* from, DType from_type, int64_t count);

// Offsets count elements.
void read_floats(Core& core, const Local& tensor, int64_t offset, float* values, int64_t count);
void write_floats(Core& core, const Local& tensor, int64_t offset, const float* values, int64_t count);

// Stores in global memory, or combines with what is there.
void store(Core& core, const Global& tensor, int64_t offset, const std::byte* values, int64_t bytes,
           Atomic atomic, DType dtype);

// Collects bytes of a core's memory and writes them elsewhere, which may overlap. What was unwritten stays
// so.
class Staging {
 public:
  Staging(Core& core, int64_t capacity) : core_(core), bytes_(capacity) {}

  // Offsets count bytes.
  void take(const Local& tensor, int64_t offset, int64_t bytes) {
    const std::byte* const from = core_.read(tensor, offset, bytes);
    // Constant sizes need no call.
    bytes == 4   ? std::memcpy(&bytes_[size_], from, 4)
    : bytes == 2 ? std::memcpy(&bytes_[size_], from, 2)
                 : std::memcpy(&bytes_[size_], from, bytes);
    if (core_.checker && core_.has_read_unwritten()) note_unwritten(from, bytes);
    size_ += bytes;
  }
  // Adds copies of the last element.
  void repeat(int64_t width, int64_t times);
  // Gives the count of bytes, and starts afresh.
  int64_t put(const Local& tensor, int64_t offset);

 private:
  void note_unwritten(const std::byte* from, int64_t bytes);

  Core& core_;
  Scratch<std::byte> bytes_;
  int64_t size_ = 0;
  std::vector<bool> unwritten_;  // as far as the last such byte
};

void fill_elements(std::byte* to, const void* value, int64_t width, int64_t count);

}  // namespace foothill::ascendc
