// Reading and writing at positions that are themselves data.
//
// Gather and Scatter work along one axis, as torch.gather and torch.scatter do. Whole rows move where the
// index is a broadcast view. The indexed tensor may have several axes in place of that one; an index then
// counts through them in row-major order.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace foothill {
class Tensor;
}

namespace foothill::prim {

struct IndexRule {
  std::string_view name = "index";  // for a fault's message; must outlive the launch
  bool wraps = false;               // whether a negative index counts from the end
  std::optional<int64_t> skipped;   // an index that gathers zero and scatters nothing
  bool in_range = false;            // the index was computed or has been checked, so a gather cannot fault
};

// Reads an i64 index.
struct CheckIndex {
  static constexpr std::string_view kName = "check_index";
  int64_t size;
  IndexRule rule;
};

// Reads source and an i64 index; writes a result of the index's shape.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int axis;
  IndexRule rule;
};

enum class Combine : uint8_t { replace, add, multiply, maximum, minimum };

// Reads an i64 index and updates of its shape; updates target. Updates to one element are applied in index
// order, in the compute type, and rounded once.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  int axis;
  Combine combine;
  IndexRule rule;
};

// Reads a bool mask; writes coordinates and their count.
struct Nonzero {
  static constexpr std::string_view kName = "nonzero";
  enum class Layout : uint8_t {
    by_element,  // [numel, rank], of which the first `count` rows are written
    by_axis,     // [rank, numel], whose memory starts with a dense [rank, count]
    flat,        // [numel] row-major positions, with kNoIndex after the last
  };
  Layout layout;
};

inline constexpr int64_t kNoIndex = -1;

// Faults unless every index lies in an axis of `size`. What is recorded afterwards is then skipped.
void check_index(const Tensor& index, int64_t size, const IndexRule& rule = {});

// result[.., k, ..] = source[.., index[.., k, ..], ..]. Off `axis`, the index broadcasts to the source.
Tensor gather(const Tensor& source, int axis, const Tensor& index, const IndexRule& rule = {});

// target[.., index[.., k, ..], ..] = updates[.., k, ..], at once and in place. The index broadcasts as in
// `gather`, and the updates to the index. A caller's index must have passed `check_index`, so that the
// planner may prepare the target in an output.
void scatter(const Tensor& target, int axis, const Tensor& index, const Tensor& updates, Combine combine,
             const IndexRule& rule = {});

// The elements of `index` as an index of `rank` axes that picks whole slices along `axis`.
Tensor along(const Tensor& index, int axis, int rank);

// Writes where `x` is not zero into `coordinates`, and returns how many such places there are.
Tensor nonzero(const Tensor& x, const Tensor& coordinates, Nonzero::Layout layout);

}  // namespace foothill::prim
