#include "kernel/ascendc/elements.h"

namespace foothill::ascendc {
namespace {

template <class T>
void fill_as(std::byte* to, const void* value, int64_t count) {
  T element;
  std::memcpy(&element, value, sizeof element);
  for (int64_t index = 0; index < count; ++index)
    std::memcpy(to + index * sizeof element, &element, sizeof element);
}

}  // namespace

void convert(void* to, DType to_type, const void* from, DType from_type, int64_t count) {
  if (to_type == from_type) return static_cast<void>(std::memmove(to, from, bytes_of(to_type, count)));
  tile_math().converter(from_type, to_type)(to, from, count);
}

void read_floats(Core& core, const Local& tensor, int64_t offset, float* values, int64_t count) {
  convert(values, DType::f32, core.read(tensor, offset * width_of(tensor), count * width_of(tensor)),
          dtype_of(tensor), count);
}

void write_floats(Core& core, const Local& tensor, int64_t offset, const float* values, int64_t count) {
  convert(core.write(tensor, offset * width_of(tensor), count * width_of(tensor)), dtype_of(tensor), values,
          DType::f32, count);
}

void store(Core& core, const Global& tensor, int64_t offset, const std::byte* values, int64_t bytes,
           Atomic atomic, DType dtype) {
  if (atomic == Atomic::none)
    return static_cast<void>(std::memcpy(core.write(tensor, offset, bytes, values), values, bytes));
  core.expect({.type = static_cast<Type>(dtype)}, kVectorFloats | kBf16 | kI8 | kI16 | kI32);
  core.require(
      core.grid.scheduler != nullptr,
      "Its atomic mode was set in another source file than its kernel, which is not built in Foothill.");
  std::byte* const to = core.write(tensor, offset, bytes, nullptr);
  const DType wide = compute_type(dtype);
  const int64_t count = bytes / bytes_of(dtype);
  const Scratch<int64_t> room(2 * count);
  const std::array<const void*, 2> operands = {room.get(), room.get() + count};
  convert(room.get(), wide, to, dtype, count);
  convert(room.get() + count, wide, values, dtype, count);
  const Function function = atomic == Atomic::add   ? Function::add
                            : atomic == Atomic::max ? Function::maximum
                                                    : Function::minimum;
  core.math.function(function, wide)(room.get(), operands.data(), count);
  convert(to, dtype, room.get(), wide, count);
}

void fill_elements(std::byte* to, const void* value, int64_t width, int64_t count) {
  if (width == 1) return fill_as<uint8_t>(to, value, count);
  if (width == 2) return fill_as<uint16_t>(to, value, count);
  width == 4 ? fill_as<uint32_t>(to, value, count) : fill_as<uint64_t>(to, value, count);
}

void Staging::note_unwritten(const std::byte* from, int64_t bytes) {
  unwritten_.resize(size_ + bytes);
  for (int64_t at = 0; at < bytes; ++at) unwritten_[size_ + at] = core_.checker->is_unwritten(from + at, 1);
}

void Staging::repeat(int64_t width, int64_t times) {
  fill_elements(&bytes_[size_], &bytes_[size_ - width], width, times);
  if (std::ssize(unwritten_) == size_) unwritten_.resize(size_ + width * times, unwritten_.back());
  size_ += width * times;
}

int64_t Staging::put(const Local& tensor, int64_t offset) {
  std::byte* const to = core_.write(tensor, offset, size_);
  std::memcpy(to, bytes_.get(), size_);
  for (size_t at = 0; at < unwritten_.size(); ++at) {
    if (unwritten_[at]) core_.checker->mark(to + at, 1, true);
  }
  unwritten_.clear();
  return std::exchange(size_, 0);
}

}  // namespace foothill::ascendc
