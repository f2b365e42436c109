// Tensors in a core's own memory, and in global memory.
#pragma once

#include "foothill/device/types.h"

namespace AscendC {

enum class CacheMode : uint8_t { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };
enum class CacheRwMode : uint8_t { READ = 1, WRITE, RW };
enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC };

struct ShapeInfo {
  ShapeInfo() = default;
  ShapeInfo(uint8_t rank, const uint32_t* dims, DataFormat format = DataFormat::ND)
      : shapeDim(rank), dataFormat(format) {
    for (int axis = 0; axis < rank && axis < 8; ++axis) shape[axis] = dims[axis];
  }

  uint8_t shapeDim = 0;
  uint32_t shape[8] = {};
  DataFormat dataFormat = DataFormat::ND;
};

namespace detail {

constexpr Memory memory_of(TPosition position) {
  using enum TPosition;
  if (position == A1 || position == B1 || position == C1 || position == TSCM) return Memory::l1;
  return position == A2    ? Memory::l0a
         : position == B2  ? Memory::l0b
         : position == CO1 ? Memory::l0c
                           : Memory::ub;
}

}  // namespace detail

template <class T>
class LocalTensor {
 public:
  using PrimType = T;

  LocalTensor() = default;
  LocalTensor(detail::Buffer* buffer, int64_t offset, int64_t bytes)
      : at_(buffer->begin + offset), buffer_(buffer), bytes_(bytes) {}
  explicit LocalTensor(detail::Buffer* buffer) : LocalTensor(buffer, 0, buffer->end - buffer->begin) {}
  LocalTensor(TPosition position, uint32_t address, uint32_t count, detail::Site site = detail::here())
      : LocalTensor(buffer_at(site("LocalTensor"), detail::memory_of(position), address,
                              detail::bytes_of<T>(count))) {}

  // As in `z = x + y`.
  template <class Expression>
    requires requires(const Expression& expression, LocalTensor& to) { expression.store_in(to); }
  LocalTensor& operator=(const Expression& expression) {
    expression.store_in(*this);
    return *this;
  }

  LocalTensor operator[](uint32_t offset) const {
    LocalTensor rest = *this;
    // The chip's addresses have 32 bits, so a negative offset works.
    const auto bytes = static_cast<int32_t>(detail::bytes_of<T>(offset));
    rest.at_ += bytes;
    rest.bytes_ -= bytes;
    return rest;
  }

  T GetValue(uint32_t index, detail::Site site = detail::here()) const {
    return *reach(site("GetValue"), index, nullptr);
  }
  template <class U>
  void SetValue(uint32_t index, U value, detail::Site site = detail::here()) const {
    const auto converted = static_cast<T>(value);
    *reach(site("SetValue"), index, &converted) = converted;
  }
  T& operator()(uint32_t index, detail::Site site = detail::here()) const {
    return *reach(site("operator()"), index, nullptr);
  }

  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return buffer_ == nullptr ? LocalTensor<U>() : LocalTensor<U>(buffer_, at_ - buffer_->begin, bytes_);
  }

  uint32_t GetSize() const { return detail::count_in<T>(bytes_); }
  uint32_t GetLength() const { return bytes_; }
  void SetSize(uint32_t count) { bytes_ = detail::bytes_of<T>(count); }
  void SetBufferLen(uint32_t bytes) { bytes_ = bytes; }
  uint64_t GetPhyAddr(uint32_t offset = 0) const { return reinterpret_cast<uint64_t>((*this)[offset].at_); }

  operator detail::Local() const { return {at_, buffer_, detail::type_of<std::remove_cv_t<T>>()}; }

 private:
  T* reach(const detail::Call& call, uint32_t index, const T* stored) const {
    const auto offset = static_cast<int32_t>(index * sizeof(T));
    std::byte* const at = at_ + offset;
    const bool is_open =
        buffer_ != nullptr && !buffer_->is_watched && at >= buffer_->begin && at + sizeof(T) <= buffer_->end;
    return static_cast<T*>(
        __builtin_expect(is_open, true) ? at : detail::element(call, *this, offset, sizeof(T), stored));
  }

  std::byte* at_ = nullptr;
  detail::Buffer* buffer_ = nullptr;
  int64_t bytes_ = 0;
};

template <class T>
class GlobalTensor {
 public:
  using PrimType = T;

  void SetGlobalBuffer(T* address, uint64_t count = 0) {
    global_ = detail::bind(address);
    count_ = count;
  }

  GlobalTensor operator[](uint64_t offset) const {
    GlobalTensor rest = *this;
    rest.global_.at += detail::bytes_of<T>(offset);
    rest.count_ -= count_ == 0 ? 0 : offset;
    return rest;
  }

  T GetValue(uint64_t index, detail::Site site = detail::here()) const {
    return *reach(site("GetValue"), index, nullptr);
  }
  void SetValue(uint64_t index, T value, detail::Site site = detail::here()) const {
    *reach(site("SetValue"), index, &value) = value;
  }
  T& operator()(uint64_t index, detail::Site site = detail::here()) const {
    return *reach(site("operator()"), index, nullptr);
  }

  template <class U>
  GlobalTensor<U> ReinterpretCast() const {
    GlobalTensor<U> other;
    other.global_ = global_;
    other.count_ = detail::count_in<U>(detail::bytes_of<T>(count_));
    return other;
  }

  uint64_t GetSize() const { return count_; }
  T* GetPhyAddr(uint64_t offset = 0) const { return reinterpret_cast<T*>((*this)[offset].global_.at); }
  // The cache changes no result.
  template <CacheRwMode = CacheRwMode::RW>
  void SetL2CacheHint(CacheMode /*mode*/) {}

  operator const detail::Global&() const { return global_; }

 private:
  template <class>
  friend class GlobalTensor;

  T* reach(const detail::Call& call, uint64_t index, const T* stored) const {
    const auto offset = static_cast<int64_t>(index * sizeof(T));
    std::byte* const at = global_.at + offset;
    const bool is_open =
        at >= global_.open_begin && at < global_.open_end && at + sizeof(T) <= global_.open_end;
    return static_cast<T*>(
        __builtin_expect(is_open, true) ? at : detail::element(call, global_, offset, sizeof(T), stored));
  }

  detail::Global global_;
  uint64_t count_ = 0;
};

template <class T>
void DumpTensor(const LocalTensor<T>& tensor, uint32_t label, uint32_t count, const ShapeInfo& = {},
                detail::Site site = detail::here()) {
  detail::take_turns<T>();
  detail::dump(site("DumpTensor"), tensor, label, count);
}

template <class T>
void DumpTensor(const GlobalTensor<T>& tensor, uint32_t label, uint32_t count, const ShapeInfo& = {},
                detail::Site site = detail::here()) {
  detail::take_turns<T>();
  detail::dump(site("DumpTensor"), tensor, detail::type_of<T>(), label, count);
}

}  // namespace AscendC
