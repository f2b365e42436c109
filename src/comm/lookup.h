// What an operator that holds a collective needs of the communicators.
#pragma once

#include "device/all_to_all.h"

namespace foothill {
struct Task;
namespace runtime {
class Stream;
}
}  // namespace foothill

namespace foothill::comm {

struct Membership {
  std::shared_ptr<Peers> peers;
  uint32_t ranks;
  uint32_t rank;
};

// Where several ranks of one process share the name, the one on this thread's device is meant.
Membership find_by_name(std::string_view name);

// Queues an operator's task in turn with the other calls of the communicator that `peers` came from.
void submit_among(Peers& peers, runtime::Stream& stream, Task task);

}  // namespace foothill::comm
