// The bytes that a strided view touches, whatever the order. A 4-bit view counts as its whole extent.
#pragma once

#include <compare>
#include <vector>

#include "base/function_ref.h"
#include "base/view.h"

namespace foothill::observe {

class Footprint {
 public:
  explicit Footprint(const View& view);
  explicit Footprint(ByteRange range) : extent_(range), run_(static_cast<int64_t>(range.size())) {}

  ByteRange extent() const { return extent_; }

  // It is made of this many runs of adjacent bytes, which may overlap.
  int64_t run_count() const;
  void for_each_run(FunctionRef<void(ByteRange)> visit) const;

  // Exact, except that it gives up and says no where strides interleave too intricately to settle quickly.
  bool shares_a_byte_with(const Footprint& other) const;

  // The stride, in bytes, under which it looks most like one column of a matrix. 0 if it is one run.
  int64_t period() const;
  // Its addresses, modulo `period`, lie within this many from that phase on.
  int64_t span_within(int64_t period) const;
  int64_t phase_within(int64_t period) const { return static_cast<int64_t>(extent_.begin % period); }

  std::strong_ordering operator<=>(const Footprint& other) const;
  bool operator==(const Footprint& other) const { return std::is_eq(*this <=> other); }

  struct Axis {
    int64_t stride;  // in bytes
    int64_t steps;   // one less than its length

    auto operator<=>(const Axis&) const = default;
  };

 private:
  ByteRange extent_;
  int64_t run_ = 0;
  std::vector<Axis> axes_;  // outside the run, by ascending stride
};

}  // namespace foothill::observe
