// Collectives inside an operator. Every rank must record the same ones, in the same order. Record those that
// hang on an optional argument first: ranks that differ in it then disagree, and none is left waiting.
#pragma once

#include <memory>
#include <string_view>

#include "plan/tensor.h"

namespace foothill::comm {

class Communicator;

class ProcessGroup {
 public:
  // The communicator of that name. Ranks whose `purpose` differs disagree; it must be of static lifetime.
  ProcessGroup(std::string_view name, std::string_view purpose);

  int64_t ranks() const { return ranks_; }
  int64_t rank() const { return rank_; }

  // x is [ranks, ...]. Slice r goes to rank r, and slice r of the result comes from it.
  Tensor all_to_all(const Tensor& x) const;
  // The same for runs of rows, whose lengths `given` and `taken` [ranks] are data. Zeros fill the result up
  // to `room` rows.
  Tensor all_to_all(const Tensor& rows, const Tensor& given, const Tensor& taken, int64_t room) const;

  // All the ranks' x, joined along the first axis.
  Tensor all_gather(const Tensor& x) const;
  // This rank's part of the first axis of the sum of all the ranks' x, in the compute type.
  Tensor reduce_scatter(const Tensor& x) const;
  // The whole sum, rounded once. Every rank gets the same bits.
  Tensor all_reduce(const Tensor& x, DType result) const;
  void barrier(Plan& plan) const;

 private:
  std::shared_ptr<Communicator> communicator_;
  std::string_view purpose_;
  int64_t ranks_;
  int64_t rank_;
};

}  // namespace foothill::comm
