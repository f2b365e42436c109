// What users' kernels borrow from the back end. They run on the host, so these addresses are the host's.
#pragma once

#include <functional>
#include <string_view>

#include "base/function_ref.h"
#include "base/view.h"
#include "device/function.h"

namespace foothill {

// A kernel's local buffer.
struct LocalBlock {
  std::byte* address;
  size_t bytes;
};

// All but `in_parallel` work on the calling thread alone.
class TileMath {
 public:
  using BlockFunction = void (*)(void* result, const void* const* arguments, int64_t count);
  using Converter = void (*)(void* to, const void* from, int64_t count);
  using Product = std::function<void(std::byte* a, std::byte* b, std::byte* c)>;

  virtual ~TileMath() = default;

  // The instruction set that kernels are compiled for, as LLVM names it.
  virtual std::string_view target() const = 0;
  // Calls `body` for ranges that make up [0, count), on the thread pool.
  virtual void in_parallel(int64_t count, FunctionRef<void(int64_t begin, int64_t end)> body) const = 0;

  // Aligned to a cache line. It goes back on the thread that borrowed it.
  virtual LocalBlock borrow(size_t bytes) const = 0;
  virtual void give_back(LocalBlock block) const noexcept = 0;

  // Each is null if it is not built. `name` is a function of libdevice, without its prefix and type.
  virtual BlockFunction function(Function function, DType type) const = 0;
  virtual BlockFunction libdevice(std::string_view name) const = 0;
  virtual Converter converter(DType from, DType to) const = 0;

  // The two have one shape and width, and do not overlap.
  virtual void copy(const View& to, const View& from) const = 0;
  // c = a b, or c += a b, for matrices with dense rows or columns. c is f32, with dense rows. The result
  // multiplies any matrices that are laid out as these.
  virtual Product product(const View& a, const View& b, const View& c, bool accumulate, bool hf32) const = 0;
  // Sorts each row of a dense tile. NaN counts as the largest value.
  virtual void sort(const View& tile, bool descending) const = 0;
};

// Defined in src/abi, as backend() is.
const TileMath& tile_math();

}  // namespace foothill
