// Implicit im2col. A convolution is a product with the matrix of x's patches, which has a row for each
// channel and tap and a column for each output pixel. That matrix is never stored: each plane is padded and
// rearranged once, so that any of its rows is a few contiguous runs.
#pragma once

#include <array>
#include <vector>

#include "cpu/conv/convolution.h"

namespace foothill::cpu {

class PatchLayout {
 public:
  explicit PatchLayout(const ConvolutionJob& job);

  // Elements in a plane that is spread out.
  int64_t size() const { return size_; }
  // Where a tap's first place lies.
  int64_t tap_offset(int64_t tap) const { return tap_offsets_[tap]; }

  struct Run {
    int64_t offset;  // from a tap's first place
    int64_t count;
  };
  // Finds where `count` places from `first` lie, counting on through images that are `image_pitch` apart.
  void find_runs(int64_t first, int64_t count, int64_t image_pitch, std::vector<Run>& runs) const;

  template <class T>
  void spread(const T* plane, T* to) const;
  // The transpose of `spread`: adds each element to the one that it would have come from.
  template <class T>
  void add_back(const T* from, T* plane) const;

 private:
  struct Axis {
    Axis(const prim::Window& window, int64_t length, int64_t places);

    int64_t length;
    int64_t places;
    std::vector<int64_t> sources;  // of each slot; negative in the padding
    std::vector<int64_t> starts;   // the first slot of each tap
    // `sources` again, as runs that are all padding, or that advance by `stride`.
    struct Span {
      int64_t source;
      int64_t count;
    };
    std::vector<Span> spans;
    int64_t stride;
  };

  std::array<Axis, 3> axes_;
  int64_t size_;
  std::vector<int64_t> tap_offsets_;
};

}  // namespace foothill::cpu
