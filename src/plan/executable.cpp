#include "plan/executable.h"

#include "base/error.h"
#include "comm/lookup.h"
#include "device/backend.h"
#include "plan/low_precision.h"
#include "runtime/stream.h"

namespace foothill {
namespace {

constexpr uintptr_t kWorkspaceAlignment = 8;

void bind_and_submit(Executable& executable, std::byte* workspace, runtime::Stream& stream) {
  executable.refs.check_still_allocated();
  if (executable.compute.launches.empty()) return;
  // Only the stream says which device the work is for.
  if (stream.device().overflow_mode() == runtime::OverflowMode::saturate) {
    saturate_fp16(executable.compute.launches);
  }
  for (Launch& launch : executable.compute.launches) {
    for (Operand& operand : launch.operands) {
      if (operand.temporary == kCallerMemory) continue;
      operand.view.base = workspace + executable.workspace.offsets[operand.temporary];
    }
  }
  if (executable.call) executable.call->add_accesses_of(executable.compute.launches);
  Peers* const peers = peers_of(executable.compute.launches);
  Task task{std::move(executable.compute), std::move(executable.refs).release(), std::move(executable.call)};
  task.keep_alive.insert(task.keep_alive.end(), executable.owned_memory.begin(),
                         executable.owned_memory.end());
  if (peers != nullptr) return comm::submit_among(*peers, stream, std::move(task));
  stream.submit(std::move(task));
}

}  // namespace

void submit(Executable&& executable, std::byte* workspace, uint64_t size, runtime::Stream& stream) {
  if (const uint64_t needed = executable.workspace.bytes; needed > 0) {
    require(size >= needed, "workspaceSize is {} bytes, but the operator needs a workspace of {}.", size,
            needed);
    if (workspace == nullptr) {
      fail(Status::null_parameter, "workspace is null, but {} bytes are needed.", needed);
    }
    const auto address = reinterpret_cast<uintptr_t>(workspace);
    require(address % kWorkspaceAlignment == 0, "workspace is not aligned to {} bytes.", kWorkspaceAlignment);
    executable.refs.add({address, address + needed}, "workspace");
    if (executable.call) executable.call->add("workspace", byte_rows(workspace, needed), Access::write);
  }
  bind_and_submit(executable, workspace, stream);
}

void submit(Executable&& executable, runtime::Stream& stream) {
  std::shared_ptr<std::byte> workspace;
  if (const size_t bytes = executable.workspace.bytes; bytes > 0) {
    workspace.reset(backend().allocate(bytes),
                    [bytes](std::byte* address) { backend().release(address, bytes); });
    executable.owned_memory.push_back(workspace);
  }
  bind_and_submit(executable, workspace.get(), stream);
}

}  // namespace foothill
