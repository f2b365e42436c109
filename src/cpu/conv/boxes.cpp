// Overlaps of rotated boxes, and greedy suppression.
#include "prim/conv/boxes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "cpu/kernel.h"
#include "cpu/read_once.h"
#include "cpu/thread_pool.h"
#include "prim/index/index.h"

namespace foothill::cpu {
namespace {

constexpr int64_t kBoxNumbers = 5;
constexpr int64_t kPairCost = 64;
// Boxes that share nothing leave a rounding error, which must not count as an overlap.
constexpr double kNegligible = 1e-13;

struct Point {
  double x;
  double y;
};

struct Box {
  explicit Box(const double* numbers)
      : center{numbers[0], numbers[1]},
        half{std::abs(numbers[2]) / 2, std::abs(numbers[3]) / 2},
        along{std::cos(numbers[4]), std::sin(numbers[4])},
        area(numbers[2] * numbers[3]),
        radius(std::hypot(half.x, half.y)) {}

  // A vector in this box's own coordinates.
  Point rotated(Point step) const {
    return {step.x * along.x + step.y * along.y, step.y * along.x - step.x * along.y};
  }

  Point center;
  Point half;
  Point along;
  double area;
  double radius;
};

std::vector<Box> boxes_in(const View& view) {
  std::vector<Box> boxes;
  boxes.reserve(view.numel() / kBoxNumbers);
  for (int64_t at = 0; at < view.numel(); at += kBoxNumbers) boxes.emplace_back(data<double>(view) + at);
  return boxes;
}

double limited(double value, double limit) { return std::clamp(value, -limit, limit); }

// The mean of limited(x) as x goes from a to b.
double mean_limited(double a, double b, double limit) {
  if (a == b) return limited(a, limit);
  const double inside = limited(b, limit) - limited(a, limit);
  const double above = std::max(b, limit) - std::max(a, limit);
  const double below = std::min(b, -limit) - std::min(a, -limit);
  return (inside * (limited(a, limit) + limited(b, limit)) / 2 + limit * (above - below)) / (b - a);
}

// The integral of x dy along an edge, after clamping it to the axis-aligned box of size 2 * half.
double swept(Point from, Point to, Point half) {
  const double bottom = limited(from.y, half.y);
  const double top = limited(to.y, half.y);
  if (bottom == top) return 0;
  const auto x_at = [&](double y) { return from.x + (to.x - from.x) * ((y - from.y) / (to.y - from.y)); };
  return (top - bottom) * mean_limited(x_at(bottom), x_at(top), half.x);
}

// Clamping b's outline to a gives the outline of their intersection, whose area follows from Green's theorem.
// Coinciding edges need no special case.
double shared_area(const Box& a, const Box& b) {
  const Point gap{b.center.x - a.center.x, b.center.y - a.center.y};
  const double reach = a.radius + b.radius;
  if (a.area <= 0 || b.area <= 0 || gap.x * gap.x + gap.y * gap.y > reach * reach) return 0;
  const Point center = a.rotated(gap);
  const Point along = a.rotated(b.along);
  const auto corner = [&](double x, double y) {
    return Point{center.x + x * along.x - y * along.y, center.y + x * along.y + y * along.x};
  };
  const std::array corners = {corner(b.half.x, b.half.y), corner(-b.half.x, b.half.y),
                              corner(-b.half.x, -b.half.y), corner(b.half.x, -b.half.y)};
  double area = 0;
  for (size_t at = 0; at < corners.size(); ++at) {
    area += swept(corners[at], corners[(at + 1) % corners.size()], a.half);
  }
  return area < kNegligible * reach * reach ? 0 : area;
}

class BoxOverlapsKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const std::vector<Box> first = boxes_in(launch[0]);
    const std::vector<Box> second = boxes_in(launch[1]);
    const int64_t rows = launch[2].shape[1];
    const int64_t columns = launch[2].shape[2];
    parallel_for(std::ssize(first), columns * kPairCost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        std::ranges::transform(std::span(second).subspan(row / rows * columns, columns),
                               data<double>(launch[2]) + row * columns,
                               [&](const Box& other) { return shared_area(first[row], other); });
      }
    });
  }
};

void suppress(const Box* boxes, std::span<const int64_t> candidates, double threshold,
              std::span<int64_t> chosen) {
  std::vector<int64_t> kept;
  for (const int64_t& listed : candidates) {
    if (kept.size() == chosen.size()) break;
    const int64_t candidate = read_within(listed, prim::kNoIndex, std::ssize(candidates) - 1);
    if (candidate == prim::kNoIndex) continue;
    const auto hides = [&](int64_t earlier) {
      const double shared = shared_area(boxes[earlier], boxes[candidate]);
      return shared > 0 && shared / (boxes[earlier].area + boxes[candidate].area - shared) > threshold;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(candidate);
  }
  std::fill(std::ranges::copy(kept, chosen.begin()).out, chosen.end(), prim::kNoIndex);
}

class NmsKernel final : public Kernel {
  void run(const Launch& launch) const override {
    const std::vector<Box> boxes = boxes_in(launch[0]);
    const int64_t groups = launch[1].shape[0];
    const int64_t length = launch[1].shape[1];
    const int64_t most = launch[2].shape[1];
    const int64_t sharing = groups / launch[0].shape[0];
    parallel_for(groups, length * kPairCost, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        suppress(boxes.data() + group / sharing * length,
                 std::span(data<const int64_t>(launch[1]) + group * length, length),
                 launch.as<prim::Nms>().threshold, std::span(data<int64_t>(launch[2]) + group * most, most));
      }
    });
  }
};

const Registration<prim::BoxOverlaps, BoxOverlapsKernel> kBoxOverlaps;
const Registration<prim::Nms, NmsKernel> kSuppressBoxes;

}  // namespace
}  // namespace foothill::cpu
