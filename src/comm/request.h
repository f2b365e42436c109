// An operation that all its ranks have reached, in UCC's hands.
#pragma once

#include "comm/operation.h"
#include "comm/team.h"

namespace foothill::comm {

class Request {
 public:
  // `tag` tells a send or receive from the others that are under way between the same two ranks.
  Request(Team& team, const Operation& operation, uint16_t tag);
  Request(const Request&) = delete;
  ~Request();

  // True when the result is in place; call it no more after that.
  bool test();

 private:
  void prepare_pair(uint16_t tag);
  void prepare_broadcast();
  void prepare_exchange();
  void prepare_reduction();
  void prepare_whole_reduction(DType carrier);
  void prepare_scattered_reduction(DType carrier);
  View own_output() const;
  View stage_input(DType carrier, int64_t spare_elements);

  Team& team_;
  const Operation& operation_;
  ucc_coll_args_t arguments_{};
  std::vector<uint64_t> given_counts_, given_offsets_, taken_counts_, taken_offsets_;
  std::optional<ucc_datatype_t> datatype_;
  View staged_result_;  // absent if UCC writes straight into the target
  ucc_coll_req_h handle_ = nullptr;
};

}  // namespace foothill::comm
