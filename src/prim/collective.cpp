#include "prim/collective.h"

#include "base/error.h"
#include "comm/lookup.h"
#include "plan/plan.h"
#include "prim/elementwise.h"
#include "prim/pad.h"
#include "prim/reduce/reduce.h"

namespace foothill::prim {

Group::Group(std::string_view name, std::string_view purpose) : purpose_(purpose) {
  comm::Membership found = comm::find_by_name(name);
  peers_ = std::move(found.peers);
  ranks_ = found.ranks;
  rank_ = found.rank;
}

Tensor Group::all_to_all(const Tensor& x) const {
  check_invariant(x.size(0) == ranks_, "An all-to-all lacks a slice for each rank.");
  return all_to_all(x, {}, {}, ranks_);
}

Tensor Group::all_to_all(const Tensor& rows, const Tensor& given, const Tensor& taken, int64_t room) const {
  Tensor result = rows.plan().empty(rows.shape().with(0, room), rows.dtype());
  rows.plan().record(AllToAll{peers_, purpose_},
                     {.reads = {rows, cast(given, DType::i64), cast(taken, DType::i64)}, .writes = {result}});
  return result;
}

Tensor Group::all_gather(const Tensor& x) const {
  const Tensor own = x.view().is_dense() ? x : x.plan().copy(x);
  const Tensor all = all_to_all(own.broadcast(Dims{ranks_}.joined(x.shape())));
  return all.as(x.shape().with(0, ranks_ * x.size(0)));
}

Tensor Group::reduce_scatter(const Tensor& x) const {
  return sum(all_to_all(x.as(Dims{ranks_}.joined(x.shape().with(0, x.size(0) / ranks_)))), {0});
}

Tensor Group::all_reduce(const Tensor& x, DType result) const {
  const int64_t count = x.numel();
  Tensor flat = x.as({count});
  if (const int64_t missing = round_up(count, ranks_) - count; missing > 0) {
    flat = pad(flat, {0}, {missing}, x.plan().full({}, 0, x.dtype()));
  }
  return all_gather(cast(reduce_scatter(flat), result)).narrow(0, 0, count).as(x.shape());
}

void Group::barrier(Plan& plan) const { all_to_all(plan.empty({ranks_, 0}, DType::u8)); }

}  // namespace foothill::prim
