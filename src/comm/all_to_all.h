// The exchange from which every collective inside an operator is composed.
#pragma once

#include "comm/communicator.h"

namespace foothill::comm {

// Reads rows, and how many of them go to each rank and come from it (i64 [ranks] each). Writes the rows that
// came, in the order of their ranks, and then zeros. Without the counts, there is one row for each rank.
class AllToAll final : public CommunicatorStep {
 public:
  // Ranks whose `purpose` differs disagree. It is of static lifetime.
  AllToAll(std::shared_ptr<Communicator> communicator, std::string_view purpose)
      : CommunicatorStep(std::move(communicator)), purpose_(purpose) {}

  bool accepts(const Launch& launch, size_t operand, const View& view) const override;
  void run(const Launch& launch) const override;

 private:
  std::string_view purpose_;
};

}  // namespace foothill::comm
