// A back end's implementations of one primitive.
#pragma once

#include "device/launch.h"

namespace foothill {

// What a kernel does with its operands' elements.
enum class ElementUse : uint8_t {
  computes,  // in their compute types
  moves,     // by width, so it serves any dtype; 4-bit ones come as u8, and nothing is saturated
  opaque,    // an author's kernel, which takes every dtype as it is stored
};

// A kernel with all done that depends on neither data nor addresses. Several threads may run it at once.
class PreparedKernel {
 public:
  virtual ~PreparedKernel() = default;

  // Runs to completion. What it writes overlaps no other operand (Map aside), and something that it writes
  // is not empty. A fault in the data is thrown before anything is written.
  virtual void run(const Launch& launch) const = 0;
};

// A primitive's portable kernel. It tells the planner what the back end takes, and runs all of that.
class Kernel : public PreparedKernel {
 public:
  // Why it cannot run this launch, or nothing. Asked before layouts are settled, so only attributes,
  // dtypes and shapes may count.
  virtual std::string_view declines(const Launch& /*launch*/) const { return {}; }

  // Whether an operand may have the strides of `view`. The planner copies what is not accepted; a dense
  // view must always be.
  virtual bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& view) const {
    return view.is_dense();
  }

  virtual ElementUse element_use(const Launch& /*launch*/) const { return ElementUse::computes; }

  // Whether bad data can make it fail. The planner moves no store to the caller's memory ahead of it.
  virtual bool may_fault(const Launch& /*launch*/) const { return false; }

  // Most kernels have nothing to prepare, and stand for themselves.
  virtual std::shared_ptr<const PreparedKernel> prepare(const Launch& /*launch*/) const {
    return {std::shared_ptr<void>(), this};
  }
};

}  // namespace foothill
