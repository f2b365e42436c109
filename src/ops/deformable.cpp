// The sampling half of modulated deformable convolution (arxiv.org/abs/1811.11168). torch_npu follows it with
// a plain convolution whose stride is the window's size.
#include <array>

#include "ops/indexing.h"
#include "ops/windows.h"
#include "prim/reduce.h"
#include "prim/sequence.h"

namespace foothill::ops {
namespace {

struct Attributes {
  const Ints& strides;
  const Ints& pads;
  const Ints& ksize;
  const Ints& dilations;
  const Text& data_format;
  const Int& deformable_groups;
  const Flag& modulated;
};

// One of the four pixels around each sampled point, with its weight along each axis.
struct Corner {
  Tensor pixel;  // kNowhere outside the image
  Tensor across;
  Tensor down;
  int right;
  int below;
};

// Points are laid out as [images, groups, points, 1], in the result's order.
class Sampling {
 public:
  Sampling(const In& x, const In& offsets, const Attributes& given) : x_(x) {
    if (given.data_format.or_else("NHWC") != "NHWC") not_built("The data_format {:?}", *given.data_format);
    if (!given.modulated.or_else(true)) not_built("Deformable convolution without modulation");
    for (const In& tensor : {x, offsets}) {
      tensor.expect(kFloats);
      tensor.expect_rank(4);
    }
    given.pads.expect_size(4);
    const int64_t groups = given.deformable_groups.present() ? given.deformable_groups.at_least(1) : 1;
    require(x.size(3) % groups == 0, "deformable_groups is {}, which does not divide {} channels.", groups,
            x.size(3));
    const Dims window = given.ksize.per_axis(2, 1);
    const Dims strides = planar(given.strides, 1).per_axis(2, 1);
    const Dims dilations = planar(given.dilations, 1).per_axis(2, 1);
    split_ = {x.size(0), offsets.size(1), offsets.size(2), 3, groups, window[0], window[1]};
    check_shape(split_);
    offsets.expect_shape({x.size(0), offsets.size(1), offsets.size(2), split_.last(4).product()});
    parts_ = offsets.as(split_).permute(kByPoint);

    const auto place = [&](int axis) {
      const Tensor offset = parts_.select(0, 1 - axis);
      const Tensor regular = prim::positions_along(offset, 2 + 2 * axis) * strides[axis] +
                             prim::positions_along(offset, 3 + 2 * axis) * dilations[axis];
      return points(offset + (regular - given.pads[size_t{2} * axis]));
    };
    row_ = place(0);
    column_ = place(1);
  }

  Tensor modulation() const { return points(parts_.select(0, 2)); }
  Dims result_shape() const { return {split_[0], split_[1] * split_[5], split_[2] * split_[6], x_.size(3)}; }

  std::array<Corner, 4> corners() const { return {corner(0, 0), corner(1, 0), corner(0, 1), corner(1, 1)}; }
  Tensor values_at(const Corner& corner) const {
    return prim::gather(grouped(x_), 2, corner.pixel, Marked::kRule);
  }

  // NHWC images as [images, groups, pixels, channels of a group], and back.
  Tensor grouped(const Tensor& images) const {
    return images.as({images.size(0), images.size(1) * images.size(2), split_[4], images.size(3) / split_[4]})
        .transpose(1, 2);
  }
  static Tensor ungrouped(const Tensor& groups, const Dims& shape) {
    return groups.transpose(1, 2).as(shape);
  }

  // Puts one value for each point in the place of the offsets' part of that number.
  void write_part(const Tensor& offsets, int64_t part, const Tensor& values) const {
    const Tensor place = offsets.as(split_).permute(kByPoint).select(0, part);
    offsets.plan().write(place, values.as(place.shape()));
  }

 private:
  // To [part, images, groups, rows, rows of the window, columns, columns of the window].
  inline static const Dims kByPoint = {3, 0, 4, 1, 5, 2, 6};

  static Tensor points(const Tensor& spread) {
    return spread.as({spread.size(0), spread.size(1), spread.shape().last(4).product(), 1});
  }

  Corner corner(int right, int below) const {
    const Tensor row = map(Function::floor, row_) + below;
    const Tensor column = map(Function::floor, column_) + right;
    const Tensor inside =
        greater_equal(row, 0) & less(row, x_.size(1)) & greater_equal(column, 0) & less(column, x_.size(2));
    const Tensor pixel = cast(row, DType::i64) * x_.size(2) + cast(column, DType::i64);
    return {where(inside, pixel, prim::kNowhere), 1 - abs(column_ - column), 1 - abs(row_ - row), right,
            below};
  }

  Tensor x_;
  Dims split_;
  Tensor parts_;
  Tensor row_;
  Tensor column_;
};

}  // namespace

// Each pixel of offsets holds all the steps across, then those down, then the modulations.
NAMED_OP(DeformableOffsets, In x, In offsets, Out y, Attr<Ints> strides, Attr<Ints> pads, Attr<Ints> ksize,
         Attr<Ints> dilations, Opt<Attr<Text>> data_format, Opt<Attr<Int>> deformable_groups,
         Opt<Attr<Flag>> modulated) {
  const Sampling sampling(x, offsets,
                          {strides, pads, ksize, dilations, data_format, deformable_groups, modulated});
  Tensor total = x.plan().full({}, 0, x.dtype());
  for (const Corner& corner : sampling.corners()) {
    total = total + sampling.values_at(corner) * (corner.across * corner.down);
  }
  y = Sampling::ungrouped(total * sampling.modulation(), sampling.result_shape());
}

NAMED_OP(DeformableOffsetsGrad, In grad, In x, In offsets, Out grad_x, Out grad_offsets, Attr<Ints> strides,
         Attr<Ints> pads, Attr<Ints> ksize, Attr<Ints> dilations, Opt<Attr<Text>> data_format,
         Opt<Attr<Int>> deformable_groups, Opt<Attr<Flag>> modulated) {
  const Sampling sampling(x, offsets,
                          {strides, pads, ksize, dilations, data_format, deformable_groups, modulated});
  grad.expect(kFloats);
  grad.expect_shape(sampling.result_shape());
  Plan& plan = x.plan();
  const DType working = compute_type(x.dtype());
  const Tensor flow = sampling.grouped(grad);
  const Tensor modulation = sampling.modulation();
  const Tensor pixels = plan.copy(plan.full(sampling.grouped(x).shape(), 0, working));
  Tensor by_column = plan.full({}, 0, working);
  Tensor by_row = by_column;
  Tensor by_modulation = by_column;
  for (const Corner& corner : sampling.corners()) {
    const Tensor weight = corner.across * corner.down;
    prim::scatter(pixels, 2, corner.pixel, flow * (weight * modulation), prim::Combine::add, Marked::kRule);
    const Tensor values = sampling.values_at(corner);
    by_column = by_column + values * corner.down * (2 * corner.right - 1);
    by_row = by_row + values * corner.across * (2 * corner.below - 1);
    by_modulation = by_modulation + values * weight;
  }
  const Tensor parts = plan.empty(offsets.shape(), working);
  // The corners nearly cancel, so they are combined before the channels are summed.
  sampling.write_part(parts, 0, prim::sum(by_column * flow, {3}, true) * modulation);
  sampling.write_part(parts, 1, prim::sum(by_row * flow, {3}, true) * modulation);
  sampling.write_part(parts, 2, prim::sum(by_modulation * flow, {3}, true));
  grad_x = Sampling::ungrouped(pixels, x.shape());
  grad_offsets = parts;
}

}  // namespace foothill::ops
