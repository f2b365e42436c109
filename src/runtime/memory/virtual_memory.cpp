// A reserved range is accessible throughout, and only the allocation map says which parts are mapped. Mapping
// moves a physical block's pages into the range, and unmapping moves them back.
#include "runtime/memory/virtual_memory.h"

#include <algorithm>
#include <map>

#include "base/host/per_process.h"
#include "device/backend.h"
#include "runtime/memory/allocations.h"
#include "runtime/streams.h"

namespace foothill::runtime {
namespace {

struct Physical {
  static constexpr std::string_view kNoun = "physical memory handle";

  Physical(Device& device, size_t size) : bytes(size), charge(device, size), home(device_pages(size)) {}

  size_t bytes;
  Charge charge;
  std::shared_ptr<std::byte> home;  // where its pages lie while they are not mapped
  bool mapped = false;
};

struct Reservation {
  ByteRange range;
  std::shared_ptr<std::byte> pages;
};

struct Mapping {
  std::shared_ptr<Physical> physical;
  size_t offset;
  size_t bytes;
};

struct VirtualMemory {
  HandleTable<Physical> physical;
  std::mutex mutex;
  std::map<uintptr_t, Reservation> reservations_by_end;
  std::map<void*, Mapping> mappings;

  // Null unless one reservation holds all of `range`.
  const Reservation* reservation_around(ByteRange range) const {
    const auto found = reservations_by_end.upper_bound(range.begin);
    return found != reservations_by_end.end() && found->second.range.contains(range) ? &found->second
                                                                                     : nullptr;
  }
};

VirtualMemory& state() { return per_process<VirtualMemory>(); }

// A size too large to round stays too large to allocate.
size_t whole_pages(size_t bytes) {
  return std::max(bytes, (bytes + kLargePage - 1) / kLargePage * kLargePage);
}

}  // namespace

void* reserve_addresses(size_t bytes) {
  bytes = whole_pages(bytes);
  const std::shared_ptr<std::byte> pages = device_pages(bytes);
  const ByteRange range = ByteRange::at(pages.get(), bytes);
  const std::lock_guard lock(state().mutex);
  state().reservations_by_end.emplace(range.end, Reservation{.range = range, .pages = pages});
  return pages.get();
}

void release_addresses(void* address) {
  const std::lock_guard lock(state().mutex);
  const Reservation* reservation = state().reservation_around(ByteRange::at(address, 1));
  if (reservation == nullptr || reservation->pages.get() != address) {
    refuse_runtime_call("{} is not the start of a reserved address range.", address);
  }
  const ByteRange range = reservation->range;
  if (const auto block = allocations().find(range)) {
    refuse_runtime_call("The range at {} still has memory mapped at {:#x}.", address, block->range.begin);
  }
  state().reservations_by_end.erase(range.end);
}

Handle allocate_physical(Device& device, size_t bytes) {
  return state().physical.add(std::make_shared<Physical>(device, whole_pages(bytes)));
}

void free_physical(Handle handle) { state().physical.remove(handle); }

void map_memory(void* address, size_t bytes, Handle handle, size_t offset) {
  const std::shared_ptr<Physical> physical = state().physical.at(handle);
  const ByteRange range = ByteRange::at(address, bytes);
  if (bytes == 0 || (range.begin | bytes | offset) % kLargePage != 0) {
    refuse_runtime_call("The address {}, size {} and offset {} must be multiples of {}, and the size not 0.",
                        address, bytes, offset, kLargePage);
  }
  if (offset > physical->bytes || bytes > physical->bytes - offset) {
    refuse_runtime_call("{} bytes at offset {} do not fit in {} of physical memory.", bytes, offset,
                        physical->bytes);
  }

  const std::lock_guard lock(state().mutex);
  const Reservation* reservation = state().reservation_around(range);
  if (reservation == nullptr)
    refuse_runtime_call("The {} bytes at {} are not inside one reserved range.", bytes, address);
  if (const auto block = allocations().find(range))
    refuse_runtime_call("{:#x} is already mapped.", block->range.begin);
  if (physical->mapped) not_built("Mapping one physical memory handle at two addresses at once");

  // What allocates comes first, so that a host without memory leaves no half of a mapping.
  std::map<void*, Mapping> mapping{{address, {.physical = physical, .offset = offset, .bytes = bytes}}};
  allocations().insert({range, MemoryKind::mapped, physical->charge.device().id()}, reservation->pages);
  state().mappings.merge(mapping);
  physical->mapped = true;
  backend().move_pages(static_cast<std::byte*>(address), physical->home.get() + offset, bytes);
}

void unmap_memory(void* address) {
  drain_all();
  const std::lock_guard lock(state().mutex);
  const auto node = state().mappings.extract(address);
  if (node.empty()) refuse_runtime_call("{} is not the start of a mapping.", address);
  const auto& [physical, offset, bytes] = node.mapped();
  allocations().remove(address, MemoryKind::mapped);
  physical->mapped = false;
  backend().move_pages(physical->home.get() + offset, static_cast<std::byte*>(address), bytes);
}

}  // namespace foothill::runtime
