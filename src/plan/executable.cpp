#include "plan/executable.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/host/per_process.h"
#include "device/collective.h"
#include "plan/low_precision.h"
#include "plan/overlap.h"
#include "runtime/stream.h"

namespace foothill {
namespace {

constexpr uintptr_t kWorkspaceAlignment = 8;

void bind_and_submit(Executable& executable, std::byte* workspace, runtime::Stream& stream) {
  for (const ArgumentSlot& argument : executable.arguments) {
    if (argument.base == no_address() && argument.extent.size() > 0) {
      fail(Status::null_parameter, "Tensor {} is not empty, but its data pointer is null.",
           argument.parameter);
    }
  }
  executable.refs.check_still_allocated();
  if (executable.compute.launches.empty()) return;
  if (!executable.is_prepared) executable = prepared(std::move(executable), saturates_on(stream));
  for (Launch& launch : executable.compute.launches) {
    for (Operand& operand : launch.operands) {
      if (!operand.storage.is_temporary()) continue;
      operand.view.base = workspace + executable.workspace.offsets[operand.storage.index];
    }
  }
  if (executable.call) executable.call->add_accesses_of(executable.compute.launches);
  const Exchange* const exchange = exchange_in(executable.compute.launches);
  Task task{std::move(executable.compute), std::move(executable.refs).release(), std::move(executable.call)};
  task.keep_alive.insert(task.keep_alive.end(), executable.owned_memory.begin(),
                         executable.owned_memory.end());
  exchange != nullptr ? exchange->submit(stream, std::move(task)) : stream.submit(std::move(task));
}

// For calls that bring no workspace. Touching new pages would cost them more than their work.
class SpareWorkspaces {
 public:
  std::shared_ptr<std::byte> borrow(size_t bytes) {
    if (bytes <= kMostKept) bytes = std::bit_ceil(bytes);
    return {take(bytes), [this, bytes](std::byte* address) { keep(address, bytes); }};
  }

 private:
  static constexpr size_t kMostKept = size_t{64} << 20;
  using Block = std::pair<size_t, std::byte*>;

  std::byte* take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(blocks_, bytes, &Block::first);
    if (found == blocks_.end()) return backend().allocate(bytes);
    kept_ -= bytes;
    return std::exchange(*found, {}).second;
  }

  void keep(std::byte* address, size_t bytes) {
    const std::lock_guard lock(mutex_);
    Block& place = blocks_[next_++ % blocks_.size()];
    if (place.first != 0) backend().release(place.second, place.first);
    kept_ -= std::exchange(place, {}).first;
    if (kept_ + bytes > kMostKept) return backend().release(address, bytes);
    place = {bytes, address};
    kept_ += bytes;
  }

  std::mutex mutex_;
  std::array<Block, 8> blocks_{};
  size_t next_ = 0;
  size_t kept_ = 0;
};

}  // namespace

void ArgumentSlot::cover(ByteRange range) {
  extent = extent.size() == 0
               ? range
               : ByteRange{std::min(extent.begin, range.begin), std::max(extent.end, range.end)};
}

ByteRange ArgumentSlot::extent_at(const std::byte* address) const {
  const uintptr_t shift = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(base);
  return {extent.begin + shift, extent.end + shift};
}

void ArgumentSlot::check(const std::byte* address, ByteRange range, runtime::AllocationRefs& refs) const {
  const int64_t alignment = bytes_of(real_of(dtype));
  require((reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0,
          "The data pointer of tensor {} is not aligned to the {} bytes of {}.", parameter, alignment, dtype);
  refs.add(range, parameter);
}

bool saturates_on(const runtime::Stream& stream) {
  return stream.device().overflow_mode() == runtime::OverflowMode::saturate;
}

Executable prepared(Executable executable, bool saturates) {
  if (saturates) saturate_fp16(executable.compute.launches);
  for (Launch& launch : executable.compute.launches) {
    if (launch.primitive != Collective::kName) launch.choice = backend().prepare(launch);
  }
  executable.is_prepared = true;
  return executable;
}

void check_workspace(const std::byte* workspace, uint64_t size, uint64_t needed) {
  if (needed == 0) return;
  require(size >= needed, "workspaceSize is {} bytes, but the operator needs a workspace of {}.", size,
          needed);
  if (workspace == nullptr)
    fail(Status::null_parameter, "workspace is null, but {} bytes are needed.", needed);
  require(reinterpret_cast<uintptr_t>(workspace) % kWorkspaceAlignment == 0,
          "workspace is not aligned to {} bytes.", kWorkspaceAlignment);
}

void submit(Executable&& executable, std::byte* workspace, uint64_t size, runtime::Stream& stream) {
  const uint64_t needed = executable.workspace.bytes;
  check_workspace(workspace, size, needed);
  if (needed > 0) {
    const ByteRange range = ByteRange::at(workspace, needed);
    executable.refs.add(range, "workspace");
    if (executable.call) executable.call->add("workspace", byte_rows(workspace, needed), Access::write);
    // This is not refused, since a card may need a smaller workspace for the call, or none.
    const auto is_covered = [&](const ArgumentSlot& slot) { return slot.extent.intersects(range); };
    if (std::ranges::any_of(executable.arguments, is_covered)) return submit(std::move(executable), stream);
  }
  bind_and_submit(executable, workspace, stream);
}

void submit(Executable&& executable, runtime::Stream& stream) {
  std::shared_ptr<std::byte> workspace;
  if (const size_t bytes = executable.workspace.bytes; bytes > 0) {
    workspace = per_process<SpareWorkspaces>().borrow(bytes);
    executable.owned_memory.push_back(workspace);
  }
  bind_and_submit(executable, workspace.get(), stream);
}

}  // namespace foothill
