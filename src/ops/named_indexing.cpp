// By-name operators that move, pick or mark elements, behind torch_npu's older npu_ functions.
#include "ops/copy.h"
#include "ops/indexing.h"
#include "prim/dropout.h"
#include "prim/pad.h"
#include "prim/reduce.h"
#include "prim/sequence.h"
#include "prim/sort.h"

namespace foothill::ops {
namespace {

// How many channels a block of NC1HWC0 holds.
constexpr int64_t kChannelBlock = 16;

void assign_extreme(const Out& indices, const Out& values, prim::Fold fold, const In& x,
                    const Int& dimension) {
  x.expect(kReals);
  indices.expect(kIndices);
  const auto [extremes, positions] = prim::find_extreme(fold, with_an_axis(x), dimension.axis_of(x));
  assign_dense(indices, positions);
  assign_dense(values, extremes);
}

void expect_reduced(const Out& out, const In& x, const Int& dimension, const Flag& keep_dims) {
  if (x.rank() > 0)
    out.expect_shape(prim::reduced_shape(x, {dimension.axis_of(x)}, keep_dims.or_else(false)));
}

// Channels past the last are the zeros that fill its block.
Tensor channel_blocks(const In& x, const Int& first, int64_t channels) {
  x.expect_rank(2, kMaxRank);
  const int64_t blocks = ceil_div(x.size(1), kChannelBlock);
  const int64_t skipped = first.within(0, blocks - channels / kChannelBlock) * kChannelBlock;
  const Dims none = Dims::filled(x.rank(), 0);
  return prim::pad(x, none.with(1, -skipped), none.with(1, skipped + channels - x.size(1)));
}

Tensor in_rows(const Tensor& flat, const Int& size) {
  require(flat.numel() % size.at_least(1) == 0, "size is {}, which does not divide {} results.", *size,
          flat.numel());
  return flat.as({size, flat.numel() / size});
}

// A permutation before or after a reshape. A reshape that comes last is left to the caller.
Tensor confused(const In& x, const Ints& perm, const Ints& shape, bool transpose_first) {
  check_shape(shape.dims());
  x.expect_numel(shape.dims().product());
  return (transpose_first ? Tensor(x) : x.as(shape.dims())).permute(perm.dims());
}

}  // namespace

NAMED_OP(ConfusionTransposeD, In x, Out y, Attr<Ints> perm, Attr<Ints> shape, Attr<Flag> transpose_first) {
  y.expect_dtype_of(x);
  assign_dense(y, confused(x, perm, shape, transpose_first));
}

ACLNN_OP(ConfusionTranspose, "aclnn_confusion_transpose.h", In x, Ints perm, Ints shape, Flag transposeFirst,
         Out out) {
  out.expect_dtype_of(x);
  const Tensor moved = confused(x, perm, shape, transposeFirst);
  out = transposeFirst ? moved.as(shape.dims()) : moved;
}

NAMED_OP(ReverseV2, In x, Ints axis, Out y) {
  y.expect_dtype_of(x);
  Tensor reversed = x;
  for (const int64_t each : axis.axes_of(x)) {
    if (x.numel() > 1) reversed = reversed.narrow(each, x.size(each) - 1, x.size(each), -1);
  }
  y = reversed;
}

NAMED_OP(ArgMaxWithValue, In x, Out indice, Out values, Attr<Int> dimension, Opt<Attr<Flag>> keep_dims) {
  expect_reduced(values, x, dimension, keep_dims);
  assign_extreme(indice, values, prim::Fold::max, x, dimension);
}

NAMED_OP(ArgMinWithValue, In x, Out indice, Out values, Attr<Int> dimension, Opt<Attr<Flag>> keep_dims) {
  expect_reduced(values, x, dimension, keep_dims);
  assign_extreme(indice, values, prim::Fold::min, x, dimension);
}

// Replaces one element of each line along `dimension`.
NAMED_OP(ArgMaxGrad, In var, In indices, In updates, Out y, Attr<Int> dimension) {
  var.expect_rank(1, kMaxRank);
  const int axis = dimension.axis_of(var);
  const Dims lines = var.shape().with(axis, 1);
  indices.expect(kIndices);
  indices.expect_numel(lines.product());
  updates.expect_numel(lines.product());
  updates.expect_dtype_of(var);
  prim::check_index(indices, var.size(axis), {.name = "indices"});
  y = where(equal(prim::positions_along(var, axis), indices.as(lines)), updates.as(lines), var);
}

NAMED_OP(SortV2, In x, Out y, Opt<Attr<Int>> axis, Opt<Attr<Flag>> descending) {
  x.expect(kReals);
  x.expect_rank(1, kMaxRank);
  const prim::Order order = descending.or_else(false) ? prim::Order::descending : prim::Order::ascending;
  y = prim::sort(x, axis.present() ? axis.axis_of(x) : x.rank() - 1, order).first;
}

// Each row of start and end gives one range along `axis`, or along the last axis one for each of the batch.
NAMED_OP(MaskedFillRange, In x, In start, In end, In value, Out y, Attr<Int> axis) {
  x.expect_rank(1, kMaxRank);
  start.expect(kIndices);
  start.expect_rank(2);
  end.expect_like(start);
  value.expect_dtype_of(x);
  value.expect_shape({start.size(0)});
  const int along = axis.axis_of(x);
  if (start.size(1) != 1) {
    if (along == 0 || along != x.rank() - 1) not_built("A range for each of the batch along axis {}", along);
    start.expect_shape({start.size(0), x.size(0)});
  }
  if (x.numel() == 0 || value.numel() == 0) return y = x;
  const Dims bounds = Dims{start.size(0)}.joined(Dims::filled(x.rank(), 1).with(0, start.size(1)));
  const Tensor position = prim::positions_along(x, along);
  const Tensor covers = greater_equal(position, start.as(bounds)) & less(position, end.as(bounds));
  const Tensor last = prim::max(where(covers, prim::positions_along(covers, 0), prim::kNowhere), {0});
  const Tensor fills = prim::gather(value, 0, last.as({last.numel()}), {.skipped = prim::kNowhere});
  y = where(equal(last, prim::kNowhere), x, fills.as(last.shape()));
}

NAMED_OP(StrideAdd, In x1, In x2, Out y, Attr<Int> x1_c1_offset, Attr<Int> x2_c1_offset, Attr<Int> c1_len) {
  const int64_t channels = checked_mul(c1_len.at_least(1), kChannelBlock);
  y = channel_blocks(x1, x1_c1_offset, channels) + channel_blocks(x2, x2_c1_offset, channels);
}

NAMED_OP(SignBitsPack, In x, Out y, Attr<Int> size) {
  x.expect(kFloats);
  y.expect(kU8);
  y = in_rows(prim::pack_bits(~less(x, 0), false), size);
}

NAMED_OP(SignBitsUnpack, In x, Out y, Attr<Int> size, Attr<Type> dtype) {
  x.expect(kU8);
  y.expect(kFloats & *dtype);
  const Tensor bits = prim::unpack_bits(x.as({x.numel()}), 0, {x.numel() * 8});
  y = in_rows(where(bits, 1, -1), size);
}

// The operators that read and clear the status are not built, since no flag of overflow is kept.
NAMED_OP(NPUAllocFloatStatus, Out data) { data = data.plan().full({8}, 0, DType::f32); }

}  // namespace foothill::ops
