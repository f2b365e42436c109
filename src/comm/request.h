// An operation that all its ranks have reached, in UCC's hands.
#pragma once

#include "comm/operation.h"
#include "comm/transport/team.h"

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
  // One for each rank.
  struct Pieces {
    std::vector<uint64_t> counts;
    std::vector<uint64_t> offsets;

    void add(ByteRange range);
    ucc_coll_buffer_info_v_t in(std::byte* buffer, ucc_datatype_t datatype);
  };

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
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): no type means nothing to move
  ucc_coll_args_t arguments_{};
  Pieces given_;
  Pieces taken_;
  std::optional<ucc_datatype_t> datatype_;
  View staged_result_;  // absent if UCC writes straight into the target
  ucc_coll_req_h handle_ = nullptr;
};

}  // namespace foothill::comm
