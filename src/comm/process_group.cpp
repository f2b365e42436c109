#include "comm/process_group.h"

#include "base/error.h"
#include "comm/all_to_all.h"
#include "plan/plan.h"
#include "prim/elementwise.h"
#include "prim/pad.h"
#include "prim/reduce/reduce.h"
#include "runtime/context.h"

namespace foothill::comm {
namespace {

// Where several ranks of one process share the name, the one on this thread's device is meant.
std::shared_ptr<Communicator> find_by_name(std::string_view name) {
  std::vector<std::shared_ptr<Communicator>> found = communicators().all();
  std::erase_if(found, [&](const auto& each) { return each->name() != name; });
  require(!found.empty(),
          "No communicator of this process has the group name \"{}\". HcclGetCommName gives one, as does "
          "get_hccl_comm_name in torch_npu.",
          name);
  if (found.size() > 1) {
    std::erase_if(found, [](const auto& each) { return &each->device() != runtime::find_current_device(); });
    require(found.size() == 1,
            "Several communicators have the group name \"{}\", and {} of them are on this thread's device.",
            name, found.size());
  }
  return found[0];
}

}  // namespace

ProcessGroup::ProcessGroup(std::string_view name, std::string_view purpose)
    : communicator_(find_by_name(name)),
      purpose_(purpose),
      ranks_(communicator_->ranks()),
      rank_(communicator_->rank()) {}

Tensor ProcessGroup::all_to_all(const Tensor& x) const {
  check_invariant(x.size(0) == ranks_, "An all-to-all lacks a slice for each rank.");
  return all_to_all(x, {}, {}, ranks_);
}

Tensor ProcessGroup::all_to_all(const Tensor& rows, const Tensor& given, const Tensor& taken,
                                int64_t room) const {
  Tensor result = rows.plan().empty(rows.shape().with(0, room), rows.dtype());
  rows.plan().record(Collective{std::make_shared<AllToAll>(communicator_, purpose_)},
                     {.reads = {rows, cast(given, DType::i64), cast(taken, DType::i64)}, .writes = {result}});
  return result;
}

Tensor ProcessGroup::all_gather(const Tensor& x) const {
  const Tensor own = x.view().is_dense() ? x : x.plan().copy(x);
  const Tensor all = all_to_all(own.broadcast(Dims{ranks_}.joined(x.shape())));
  return all.as(x.shape().with(0, ranks_ * x.size(0)));
}

Tensor ProcessGroup::reduce_scatter(const Tensor& x) const {
  return prim::sum(all_to_all(x.as(Dims{ranks_}.joined(x.shape().with(0, x.size(0) / ranks_)))), {0});
}

Tensor ProcessGroup::all_reduce(const Tensor& x, DType result) const {
  const int64_t count = x.numel();
  Tensor flat = x.as({count});
  if (const int64_t missing = round_up(count, ranks_) - count; missing > 0) {
    flat = prim::pad(flat, {0}, {missing}, x.plan().full({}, 0, x.dtype()));
  }
  return all_gather(cast(reduce_scatter(flat), result)).narrow(0, 0, count).as(x.shape());
}

void ProcessGroup::barrier(Plan& plan) const { all_to_all(plan.empty({ranks_, 0}, DType::u8)); }

}  // namespace foothill::comm
