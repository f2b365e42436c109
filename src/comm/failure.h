// The statuses of a communicator that cannot go on, as torch_npu's troubleshooting pages know them.
#pragma once

#include "base/error.h"

namespace foothill::comm {

inline constexpr Status kRankLost{507010};
inline constexpr Status kRankLate{507048};
inline constexpr Status kRanksDisagree = Status::runtime_invalid_argument;

}  // namespace foothill::comm
