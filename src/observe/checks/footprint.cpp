#include "observe/checks/footprint.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <span>
#include <tuple>

namespace foothill::observe {
namespace {

using Axis = Footprint::Axis;

constexpr int kMaxTrials = 1 << 14;

// Sorts the axes, and joins each to the one before it if together they step evenly.
void merge(std::vector<Axis>& axes) {
  std::ranges::sort(axes, {}, &Axis::stride);
  size_t kept = 0;
  for (const Axis axis : axes) {
    Axis* inner = kept == 0 ? nullptr : &axes[kept - 1];
    if (inner != nullptr && axis.stride % inner->stride == 0 &&
        axis.stride / inner->stride <= inner->steps + 1) {
      inner->steps += axis.stride / inner->stride * axis.steps;
    } else {
      axes[kept++] = axis;
    }
  }
  axes.resize(kept);
}

// Whether steps along the axes can add up to `distance`: a bounded knapsack, tried from the longest stride.
bool reaches(std::span<const Axis> axes, int64_t distance, int& trials) {
  if (axes.empty()) return distance == 0;
  const auto [stride, steps] = axes.back();
  const std::span<const Axis> inner = axes.first(axes.size() - 1);
  int64_t inner_reach = 0;
  int64_t divisor = stride;
  for (const Axis& axis : inner) {
    inner_reach += axis.stride * axis.steps;
    divisor = std::gcd(divisor, axis.stride);
  }
  if (distance % divisor != 0) return false;
  const int64_t most = std::min(steps, distance / stride);
  for (int64_t step = std::max<int64_t>(ceil_div(distance - inner_reach, stride), 0); step <= most; ++step) {
    if (--trials < 0) return false;
    if (reaches(inner, distance - step * stride, trials)) return true;
  }
  return false;
}

void visit_runs(std::span<const Axis> axes, ByteRange run, FunctionRef<void(ByteRange)> visit) {
  if (axes.empty()) return visit(run);
  const auto [stride, steps] = axes.back();
  for (int64_t step = 0; step <= steps; ++step) {
    visit_runs(axes.first(axes.size() - 1), {run.begin + step * stride, run.end + step * stride}, visit);
  }
}

}  // namespace

Footprint::Footprint(const View& view) : Footprint(view.extent()) {
  if (view.is_dense() || bits_of(view.dtype) == 4) return;
  const int64_t width = bytes_of(view.dtype);
  axes_.push_back({.stride = 1, .steps = width - 1});
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1 || view.strides[axis] == 0) continue;
    axes_.push_back({.stride = std::abs(view.strides[axis]) * width, .steps = view.shape[axis] - 1});
  }
  merge(axes_);
  run_ = axes_.front().steps + 1;
  axes_.erase(axes_.begin());
}

int64_t Footprint::run_count() const {
  int64_t count = 1;
  for (const Axis& axis : axes_) count *= axis.steps + 1;
  return count;
}

void Footprint::for_each_run(FunctionRef<void(ByteRange)> visit) const {
  visit_runs(axes_, {extent_.begin, extent_.begin + run_}, visit);
}

int64_t Footprint::period() const {
  const auto share = [&](const Axis& axis) {
    return static_cast<double>(span_within(axis.stride)) / axis.stride;
  };
  return axes_.empty() ? 0 : std::ranges::min(axes_, {}, share).stride;
}

int64_t Footprint::span_within(int64_t period) const {
  int64_t span = run_;
  for (const Axis& axis : axes_) span += axis.stride % period * axis.steps;
  return span;
}

std::strong_ordering Footprint::operator<=>(const Footprint& other) const {
  return std::tie(extent_.begin, run_, axes_) <=> std::tie(other.extent_.begin, other.run_, other.axes_);
}

// They overlap if strides up from this one's first byte and down from the other's last can meet.
bool Footprint::shares_a_byte_with(const Footprint& other) const {
  if (run_ == 0 || other.run_ == 0 || !extent_.intersects(other.extent_)) return false;
  if (axes_.empty() && other.axes_.empty()) return true;
  std::vector<Axis> axes = axes_;
  axes.insert(axes.end(), other.axes_.begin(), other.axes_.end());
  axes.push_back({.stride = 1, .steps = run_ + other.run_ - 2});
  merge(axes);
  int trials = kMaxTrials;
  return reaches(axes, static_cast<int64_t>(other.extent_.end - 1 - extent_.begin), trials);
}

}  // namespace foothill::observe
