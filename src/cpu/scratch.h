// Working memory for kernels. It belongs to the back end, so an operator's workspace does not depend on the
// thread count, and it is reused, so it is usually warm.
#pragma once

#include <cstddef>
#include <cstdint>

namespace foothill::cpu {

struct ScratchBlock {
  std::byte* address;
  size_t bytes;
};

ScratchBlock borrow_scratch(size_t bytes);
void return_scratch(ScratchBlock block) noexcept;

// `count` uninitialized values, aligned to a cache line and followed by one line that may be overrun.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : block_(borrow_scratch(count * sizeof(T))) {}
  ~Scratch() { return_scratch(block_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* get() const { return reinterpret_cast<T*>(block_.address); }
  T& operator[](int64_t index) const { return get()[index]; }

 private:
  ScratchBlock block_;
};

}  // namespace foothill::cpu
