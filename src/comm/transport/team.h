// The ranks of a communicator, as UCC knows them.
#pragma once

#include <memory>

#include "comm/transport/link.h"
#include "comm/transport/options.h"
#include "comm/transport/ucc.h"

namespace foothill::comm {

class Team {
 public:
  // Waits for the other ranks to do the same.
  Team(std::span<Link> links, uint32_t rank, const Options& options);
  Team(const Team&) = delete;
  ~Team();

  ucc_team_h handle() const { return team_; }
  uint32_t rank() const { return rank_; }

  void progress() const;

  // After a failure.
  void abandon() { abandoned_ = true; }

  // Host memory for one collective at a time.
  std::byte* stage(size_t bytes);

 private:
  uint32_t rank_;
  Context context_;
  bool abandoned_ = false;
  ucc_team_h team_ = nullptr;
  std::unique_ptr<std::byte[]> stage_;
  size_t stage_bytes_ = 0;
};

}  // namespace foothill::comm
