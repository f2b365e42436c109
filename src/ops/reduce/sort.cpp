// Sorting and searching. Results are always stable and in order, which `stable` and `sorted` only request.
#include "prim/reduce/sort.h"

#include <cmath>

#include "ops/index/indexing.h"
#include "prim/reduce/reduce.h"

namespace foothill::ops {
namespace {

prim::Order order_of(bool descending) {
  return descending ? prim::Order::descending : prim::Order::ascending;
}

Tensor sortable(const In& self) {
  self.expect(kReals | kBool);
  return with_an_axis(self);
}

void assign_ranked(const Out& values, const Out& indices, const std::pair<Tensor, Tensor>& ranked) {
  indices.expect(kIndices);
  values = ranked.first;
  indices = ranked.second;
}

enum class Nans : uint8_t { win, ignored };

// The lower median and its position, with length 1 on `axis`.
std::pair<Tensor, Tensor> median(const Tensor& x, int axis, Nans nans) {
  const int64_t length = x.size(axis);
  require(length > 0, "Axis {} of shape {} is empty, so it has no median.", axis, x.shape());
  const Tensor numbers = prim::sum(equal(x, x), {axis}, true);
  // NaNs sort last, so the first of them comes after the numbers.
  const Tensor rank = nans == Nans::win ? where(less(numbers, length), numbers, (length - 1) / 2)
                                        : map(Function::trunc_div, numbers - 1, 2);
  const Tensor position =
      prim::gather(prim::first_positions(x, axis, length, prim::Order::ascending), axis, rank);
  return {prim::gather(x, axis, position), position};
}

void median_of_all(const In& self, Nans nans, const Out& out) {
  const Tensor x = sortable(self).as({self.numel()});
  out.expect_dtype_of(self);
  out.assign_converted(x.numel() == 0 ? x.plan().full({}, NAN, DType::f32) : median(x, 0, nans).first.as({}));
}

void median_along(const In& self, const Int& dim, bool keep_dims, Nans nans, const Out& values,
                  const Out& indices) {
  const int axis = dim.axis_of(self);
  const auto [middle, position] = median(sortable(self), axis, nans);
  const Dims shape = self.rank() == 0 ? Dims{} : prim::reduced_shape(self, {axis}, keep_dims);
  assign_ranked(values, indices, {middle.as(shape), position.as(shape)});
}

void search_into(const Out& out, const In& sequence, const Tensor& values, bool narrow, bool right,
                 const In& sorter) {
  sequence.expect(kReals | kBool);
  sequence.expect_rank(1, kMaxRank);
  sorter.expect(kIndices);
  sorter.expect_shape(sequence.shape());
  out.expect(narrow ? kI32 : kI64);
  const int last = sequence.rank() - 1;
  require(
      last == 0 || (values.rank() == last + 1 && values.shape().first(last) == sequence.shape().first(last)),
      "sortedSequence has shape {} and self has {}, which may differ only on the last axis.",
      sequence.shape(), values.shape());
  const Tensor sorted =
      sorter.present() ? prim::gather(sequence, last, sorter, {.name = "sorter"}) : Tensor(sequence);
  out = prim::search_sorted(sorted, values, right);
}

// Whether each element equals `number`, once that is rounded as PyTorch rounds it.
Tensor matches(const In& elements, const Number& number) {
  elements.expect(kReals | kBool);
  const DType type = result_type(elements, number);
  return is_floating(type) ? equal(elements, elements.plan().full({}, number, type))
                           : equal(elements, number);
}

}  // namespace

ACLNN_OP(Sort, "aclnn_sort.h", In self, Flag stable, Int dim, Flag descending, Out valuesOut,
         Out indicesOut) {
  static_cast<void>(stable);
  assign_ranked(valuesOut, indicesOut, prim::sort(sortable(self), dim.axis_of(self), order_of(descending)));
}

ACLNN_OP(Argsort, "aclnn_argsort.h", In self, Int dim, Flag descending, Out out) {
  out.expect(kIndices);
  out = prim::sort(sortable(self), dim.axis_of(self), order_of(descending)).second;
}

ACLNN_OP(Topk, "aclnn_topk.h", In self, Int k, Int dim, Flag largest, Flag sorted, Out valuesOut,
         Out indicesOut) {
  static_cast<void>(sorted);
  const Tensor x = sortable(self);
  const int axis = dim.axis_of(self);
  assign_ranked(valuesOut, indicesOut, prim::topk(x, axis, k.within(0, x.size(axis)), order_of(largest)));
}

ACLNN_OP(Kthvalue, "aclnn_kthvalue.h", In self, Int k, Int dim, Flag keepdim, Out valuesOut, Out indicesOut) {
  const Tensor x = sortable(self);
  const int axis = dim.axis_of(self);
  const Tensor position = prim::first_positions(x, axis, k.within(1, x.size(axis)), prim::Order::ascending)
                              .narrow(axis, k - 1, 1);
  const Dims shape = prim::reduced_shape(x, {axis}, keepdim);
  assign_ranked(valuesOut, indicesOut, {prim::gather(x, axis, position).as(shape), position.as(shape)});
}

ACLNN_OP(Median, "aclnn_median.h", In self, Out valuesOut) { median_of_all(self, Nans::win, valuesOut); }

ACLNN_OP(NanMedian, "aclnn_median.h", In self, Out out) { median_of_all(self, Nans::ignored, out); }

ACLNN_OP(MedianDim, "aclnn_median.h", In self, Int dim, Flag keepDim, Out valuesOut, Out indicesOut) {
  median_along(self, dim, keepDim, Nans::win, valuesOut, indicesOut);
}

ACLNN_OP(NanMedianDim, "aclnn_median.h", In self, Int dim, Flag keepDim, Out valuesOut, Out indicesOut) {
  median_along(self, dim, keepDim, Nans::ignored, valuesOut, indicesOut);
}

ACLNN_OP(Bucketize, "aclnn_bucketize.h", In self, In boundaries, Flag outInt32, Flag right, Out out) {
  self.expect(kReals | kBool);
  boundaries.expect_rank(1);
  search_into(out, boundaries, self, outInt32, right, In(Name{"sorter"}));
}

ACLNN_OP(SearchSorted, "aclnn_searchsorted.h", In sortedSequence, In self, Flag outInt32, Flag right,
         Opt<In> sorter, Out out) {
  self.expect(kReals | kBool);
  search_into(out, sortedSequence, self, outInt32, right, sorter);
}

ACLNN_OP(SearchSorteds, "aclnn_searchsorted.h", In sortedSequence, Number self, Flag outInt32, Flag right,
         Opt<In> sorter, Out out) {
  const DType natural = result_type(sortedSequence, self);
  const Tensor value = out.plan().full({}, self, is_floating(natural) ? natural : self.dtype());
  search_into(out, sortedSequence, value, outInt32, right, sorter);
}

ACLNN_OP(IsInScalarTensor, "aclnn_isin.h", Number element, In testElements, Flag assumeUnique, Flag invert,
         Out out) {
  static_cast<void>(assumeUnique);
  const Tensor found = prim::any(matches(testElements, element), prim::all_axes(testElements));
  out = invert ? ~found : found;
}

ACLNN_OP(IsInTensorScalar, "aclnn_isin_tensor_scalar.h", In element, Number testElement, Flag assumeUnique,
         Flag invert, Out out) {
  static_cast<void>(assumeUnique);
  const Tensor found = matches(element, testElement);
  out = invert ? ~found : found;
}

NAMED_OP(SortV2, In x, Out y, Opt<Attr<Int>> axis, Opt<Attr<Flag>> descending) {
  x.expect(kReals);
  x.expect_rank(1, kMaxRank);
  const prim::Order order = descending.or_else(false) ? prim::Order::descending : prim::Order::ascending;
  y = prim::sort(x, axis.present() ? axis.axis_of(x) : x.rank() - 1, order).first;
}

}  // namespace foothill::ops
