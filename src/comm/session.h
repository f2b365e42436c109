// A communicator's connections to the other ranks.
#pragma once

#include "comm/batch.h"
#include "comm/transport/bootstrap.h"

namespace foothill::comm {

class Session {
 public:
  // Waits for all the ranks.
  Session(const Root& root, uint32_t ranks, uint32_t rank);

  // Runs one collective, or a batch of sends and receives, to its end.
  void run(std::span<const Operation> operations);

  // Tells the other ranks why this one cannot go on.
  void abort(const Error& error);

 private:
  uint32_t rank_;
  Options options_;
  std::optional<Team> team_;  // a lone rank needs none
  std::vector<Peer> peers_;
};

}  // namespace foothill::comm
