// Pageable memory enters the allocation map as a borrowed pinned block. What devices see is a second block,
// which is kept here.
#include "runtime/memory/registration.h"

#include <sys/mman.h>

#include "base/host/pages.h"
#include "base/host/per_process.h"
#include "runtime/streams.h"

namespace foothill::runtime {
namespace {

struct Registration {
  ByteRange range;
  std::shared_ptr<const Block> pinned;
  std::shared_ptr<Block> mapped;  // may be null
};

struct Registrations {
  std::mutex mutex;
  std::map<uintptr_t, Registration> by_end;

  auto find(ByteRange range) {
    const auto found = by_end.upper_bound(range.begin);
    return found != by_end.end() && found->second.range.intersects(range) ? found : by_end.end();
  }

  Registration remove(auto place) {
    Registration removed = std::move(by_end.extract(place).mapped());
    if (removed.mapped) removed.mapped->freed = true;
    return removed;
  }
};

Registrations& state() { return per_process<Registrations>(); }

bool is_host_memory(ByteRange range) {
  const uintptr_t first_page = range.begin - range.begin % small_page_bytes();
  return msync(reinterpret_cast<void*>(first_page), range.end - first_page, MS_ASYNC) == 0;
}

std::shared_ptr<const Block> pin(ByteRange range) {
  if (std::shared_ptr<const Block> block = allocations().find(range)) {
    if (block->kind == MemoryKind::pinned && block->range.contains(range)) return block;
    refuse_runtime_call("The {} bytes at {:#x} overlap device memory, or the end of pinned memory.",
                        range.size(), range.begin);
  }
  if (!is_host_memory(range))
    refuse_runtime_call("The {} bytes at {:#x} are not all this process's memory.", range.size(),
                        range.begin);
  allocations().insert({.range = range, .kind = MemoryKind::pinned, .device = kNoDevice, .is_borrowed = true},
                       nullptr);
  return allocations().at(range.begin);
}

}  // namespace

void register_host_memory(void* address, size_t bytes, bool is_mapped) {
  const ByteRange range = ByteRange::at(address, bytes);
  if (address == nullptr || range.end <= range.begin)
    refuse_runtime_call("{} bytes at {} are no range of memory.", bytes, address);
  const std::lock_guard lock(state().mutex);
  if (const auto found = state().find(range); found != state().by_end.end())
    refuse_runtime_call("The memory at {:#x} is already registered.", found->second.range.begin);
  Registration registration{.range = range, .pinned = pin(range)};
  if (is_mapped) {
    registration.mapped = std::make_shared<Block>(
        Allocation{.range = range, .kind = MemoryKind::device, .device = kNoDevice, .is_borrowed = true},
        registration.pinned);
  }
  state().by_end.emplace(range.end, std::move(registration));
}

void unregister_host_memory(void* address) {
  drain_all();
  const std::lock_guard lock(state().mutex);
  const auto found = state().find(ByteRange::at(address, 1));
  if (found == state().by_end.end() || found->second.range.begin != reinterpret_cast<uintptr_t>(address))
    refuse_runtime_call("{} is not the start of registered memory.", address);
  const auto& [range, pinned, mapped] = found->second;
  const bool is_borrowed = pinned->is_borrowed;
  // The client will free such memory next, and nothing of ours could keep it.
  const long own_references = mapped ? 3 : 2;
  if (is_borrowed && (pinned.use_count() > own_references || mapped.use_count() > 1))
    refuse_runtime_call("A graph, or a call that is not yet launched, still uses the memory at {}.", address);
  state().remove(found);
  if (is_borrowed) allocations().remove(address, MemoryKind::pinned, is_borrowed);
}

void forget_registrations(ByteRange range) {
  const std::lock_guard lock(state().mutex);
  for (auto found = state().find(range); found != state().by_end.end(); found = state().find(range))
    state().remove(found);
}

std::shared_ptr<const Block> device_block_at(uintptr_t address) {
  std::shared_ptr<const Block> block = allocations().at(address);
  if (!block || block->kind != MemoryKind::pinned) return block;
  const std::lock_guard lock(state().mutex);
  const auto found = state().find({address, address + 1});
  return found == state().by_end.end() ? nullptr : found->second.mapped;
}

}  // namespace foothill::runtime
