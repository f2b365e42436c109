#include "comm/lookup.h"

#include "comm/communicator.h"
#include "runtime/context.h"

namespace foothill::comm {

Membership find_by_name(std::string_view name) {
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
  return {found[0], found[0]->ranks(), found[0]->rank()};
}

void submit_among(Peers& peers, runtime::Stream& stream, Task task) {
  auto& communicator = dynamic_cast<Communicator&>(peers);
  communicator.check(stream);
  communicator.submit(stream, std::move(task));
}

}  // namespace foothill::comm
