// Calls that a thread makes between HcclGroupStart and HcclGroupEnd wait, so that its sends and receives can
// run at once.
#pragma once

#include "comm/communicator.h"

namespace foothill::comm {

// Groups nest, and only the outermost counts.
void start_group();
void end_group();

// Checks the operations and queues them as one task, or keeps them for the end of this thread's group.
void issue(std::string_view name, const std::shared_ptr<Communicator>& communicator,
           const std::shared_ptr<runtime::Stream>& stream, std::vector<Operation> operations,
           const std::shared_ptr<Call>& call);

}  // namespace foothill::comm
