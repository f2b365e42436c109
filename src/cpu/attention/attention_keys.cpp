#include "cpu/attention/attention_keys.h"

#include <functional>

#include "cpu/simd/convert.h"

namespace foothill::cpu {
namespace {

using prim::Attention;

int64_t width_of(const View& view) { return view.shape[3] * (view.rank() == 5 ? view.shape[4] : 1); }

// `factors` has one value, or one for each element.
template <class Operation>
void apply(const HeadMatrix& factors, float* row, int64_t width, Operation operation) {
  const float* values = factors.row<float>(0);
  if (factors.width == 1) {
    std::transform(row, row + width, row, [=, only = *values](float x) { return operation(x, only); });
  } else {
    std::transform(row, row + width, values, row, operation);
  }
}

}  // namespace

KeyRows::KeyRows(const AttentionHead& head, prim::AttentionOperand operand)
    : stored_(head.launch()[operand]),
      rule_(head.sequences()),
      sequence_(head.sequence().index),
      first_(head.sequence().keys.begin),
      head_(head.key_head()) {
  const auto given = [&](size_t extra) {
    return rule_ != nullptr && head.launch()[extra].present() ? &head.launch()[extra] : nullptr;
  };
  const bool is_key = operand == prim::kKey;
  pages_ = given(Attention::kPages);
  rope_ = is_key ? given(Attention::kKeyRope) : nullptr;
  scale_ = given(is_key ? Attention::kKeyScale : Attention::kValueScale);
  offset_ = given(is_key ? Attention::kKeyOffset : Attention::kValueOffset);
  width_ = width_of(stored_) + (rope_ == nullptr ? 0 : width_of(*rope_));
  is_plain_ = stored_.rank() == 4 && kModelFloats.has(stored_.dtype) && rope_ == nullptr &&
              scale_ == nullptr && offset_ == nullptr;
}

KeyRows::Place KeyRows::place_of(int64_t key) const {
  const int64_t token = first_ + key;
  if (pages_ == nullptr) return {sequence_, token};
  const int64_t length = stored_.shape[2];
  const int64_t page =
      index_at(*pages_, sequence_ * pages_->strides[0] + token / length * pages_->strides[1]);
  return {std::clamp<int64_t>(page, 0, stored_.shape[0] - 1), token % length};
}

Range KeyRows::run(Range keys) const {
  if (pages_ == nullptr) return keys;
  return keys.part(keys.begin, stored_.shape[2] - (first_ + keys.begin) % stored_.shape[2]);
}

HeadMatrix KeyRows::from(int64_t key) const { return at(stored_, place_of(key)); }

void KeyRows::widen_row(const View& view, Place place, float* to) const {
  const std::byte* from = at(view, place).first;
  const bool in_pieces = view.rank() == 5;
  const int64_t width = view.shape.back();
  const int64_t step = in_pieces ? view.strides[3] * bytes_of(view.dtype) : 0;
  const DType dtype = view.dtype == DType::u8 ? rule_->codes : view.dtype;
  const Converter convert = dtype == DType::i8 ? nullptr : converter(dtype, DType::f32);
  for (int64_t piece = in_pieces ? view.shape[3] : 1; piece > 0; --piece, from += step, to += width) {
    if (convert != nullptr) {
      convert(to, from, width);
    } else {
      std::copy_n(reinterpret_cast<const int8_t*>(from), width, to);
    }
  }
}

void KeyRows::widen(Range keys, const HeadMatrix& to) const {
  const int64_t width = width_of(stored_);
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    float* row = to.row<float>(key - keys.begin);
    const Place place = place_of(key);
    widen_row(stored_, place, row);
    if (rope_ != nullptr) widen_row(*rope_, place, row + width);
    const Place factors = rule_ != nullptr && rule_->paged_scales ? place : Place{sequence_, first_ + key};
    if (offset_ != nullptr) apply(at(*offset_, factors), row, width, std::plus());
    if (scale_ != nullptr) apply(at(*scale_, factors), row, width, std::multiplies());
  }
}

}  // namespace foothill::cpu
