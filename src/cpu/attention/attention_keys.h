// The keys or values of one head of one sequence, wherever and however they are stored.
#pragma once

#include "cpu/attention/attention_head.h"
#include "cpu/read_once.h"

namespace foothill::cpu {

// An element of an i32 or i64 operand.
inline int64_t index_at(const View& view, int64_t offset) {
  if (view.dtype == DType::i32) return read_once(data<int32_t>(view)[offset]);
  return read_once(data<int64_t>(view)[offset]);
}

class KeyRows {
 public:
  // `operand` is kKey or kValue.
  KeyRows(const AttentionHead& head, prim::AttentionOperand operand);

  int64_t width() const { return width_; }
  // Whether the rows are whole and hold their values, so that `from` may read them.
  bool is_plain() const { return is_plain_; }
  // The leading part of `keys` that lies in one page.
  Range run(Range keys) const;
  // The rows of a run.
  HeadMatrix from(int64_t key) const;
  // Any rows, as floats.
  void widen(Range keys, const HeadMatrix& to) const;

 private:
  struct Place {
    int64_t batch;
    int64_t row;
  };

  Place place_of(int64_t key) const;
  HeadMatrix at(const View& view, Place place) const {
    return HeadMatrix(view, place.batch, head_).from(place.row);
  }
  void widen_row(const View& view, Place place, float* to) const;

  const View& stored_;
  const prim::VarlenParams* rule_;
  int64_t sequence_;
  int64_t first_;
  int64_t head_;
  // Each is null if it is absent.
  const View* pages_ = nullptr;
  const View* rope_ = nullptr;
  const View* scale_ = nullptr;
  const View* offset_ = nullptr;
  int64_t width_;
  bool is_plain_;
};

}  // namespace foothill::cpu
