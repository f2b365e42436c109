#include "prim/conv/resample.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "plan/plan.h"

namespace foothill::prim {
namespace {

// The tables are host memory. A broadcast view could ask for any amount of it.
void expect_short_axis(int64_t length) {
  constexpr int64_t kLongest = int64_t{1} << 28;
  if (length > kLongest) not_built("Resampling an axis of more than {} elements", kLongest);
}

}  // namespace

Taps::Taps(int64_t inputs) : inputs_(inputs) { expect_short_axis(inputs); }

void Taps::finish_output() {
  expect_short_axis(outputs() + 1);
  starts_.push_back(std::ssize(taps_));
}

void Taps::add(int64_t source, double weight) {
  taps_.push_back({std::clamp<int64_t>(source, 0, inputs_ - 1), weight});
}

Taps Taps::transposed() const {
  Taps result(outputs());
  result.starts_.resize(inputs_ + 1);
  result.taps_.resize(taps_.size());
  for (const Tap& tap : taps_) ++result.starts_[tap.source + 1];
  std::partial_sum(result.starts_.begin(), result.starts_.end(), result.starts_.begin());
  std::vector<int64_t> next = result.starts_;
  for (int64_t output = 0; output < outputs(); ++output) {
    for (const Tap& tap : (*this)[output]) result.taps_[next[tap.source]++] = {output, tap.weight};
  }
  return result;
}

Tensor resample(const Tensor& x, std::vector<Taps> axes) {
  Dims shape = x.shape();
  int64_t* length = shape.end() - axes.size();
  for (const Taps& taps : axes) {
    check_invariant(*length == taps.inputs(), "Taps were made for another length.");
    *length++ = taps.outputs();
  }
  if (x.numel() == 0) return x.plan().full(shape, 0, x.dtype());
  const Tensor result = x.plan().empty(shape, x.dtype());
  x.plan().record(Resample{std::move(axes)}, {.reads = {x}, .writes = {result}});
  return result;
}

Tensor resample_transposed(const Tensor& x, std::vector<Taps> axes) {
  for (Taps& taps : axes) taps = taps.transposed();
  return resample(x, std::move(axes));
}

}  // namespace foothill::prim
