// A reserved range is accessible throughout, and only the allocation map says which parts are mapped. Mapping
// moves a physical block's pages into the range, and unmapping moves them back. A block that must be in two
// places at once lies in a shared file instead.
#include "runtime/memory/virtual_memory.h"

#include <algorithm>
#include <map>

#include "base/host/limits.h"
#include "base/host/per_process.h"
#include "device/backend.h"
#include "runtime/memory/allocations.h"
#include "runtime/memory/in_use.h"
#include "runtime/memory/shared_pages.h"
#include "runtime/streams.h"

namespace foothill::runtime {
namespace {

struct Physical {
  static constexpr std::string_view kNoun = "physical memory handle";

  size_t bytes;
  int device;  // kNoDevice on the host
  std::unique_ptr<Charge> charge;
  std::shared_ptr<std::byte> home;      // where its pages lie while they are neither mapped nor shared
  std::unique_ptr<SharedPages> shared;  // where they lie otherwise
  std::byte* moved_to = nullptr;        // the mapping that has taken pages from home
  bool is_imported = false;
  bool is_exported = false;

  MemoryKind kind() const { return device == kNoDevice ? MemoryKind::pinned : MemoryKind::mapped; }
  bool is_borrowed() const { return is_imported || device == kNoDevice; }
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

// Under the lock.
SharedPages& share(Physical& physical) {
  if (physical.shared) return *physical.shared;
  auto pages = std::make_unique<SharedPages>(physical.bytes);
  pages->copy_from(physical.home.get(), physical.bytes, 0);
  if (std::byte* const address = physical.moved_to) {
    const Mapping& mapping = state().mappings.at(address);
    const auto block = allocations().at(reinterpret_cast<uintptr_t>(address));
    MemoryInUse::without(block.get(), [&] {
      pages->copy_from(address, mapping.bytes, mapping.offset);
      pages->attach(address, mapping.bytes, mapping.offset);
    });
    notify(&Observer::shared, block->range);
  }
  physical.shared = std::move(pages);
  physical.home = nullptr;
  physical.moved_to = nullptr;
  return *physical.shared;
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

Handle allocate_physical(Device* device, size_t bytes) {
  bytes = whole_pages(bytes);
  const auto physical = std::make_shared<Physical>(bytes, device == nullptr ? kNoDevice : device->id());
  if (device == nullptr) {
    if (bytes == 0) refuse_runtime_call("The size must not be 0.");
    expect_spare(static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX)));
    physical->shared = std::make_unique<SharedPages>(bytes);
  } else {
    physical->charge = std::make_unique<Charge>(*device, bytes);
    physical->home = device_pages(bytes);
  }
  return state().physical.add(physical);
}

void free_physical(Handle handle) {
  const std::shared_ptr<Physical> physical = state().physical.remove(handle);
  const std::lock_guard lock(state().mutex);
  if (physical->is_exported) physical->shared->withdraw(0);
}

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
  if (physical->moved_to != nullptr) share(*physical);

  // What allocates comes first, so that a host without memory leaves no half of a mapping.
  auto* const place = static_cast<std::byte*>(address);
  std::map<void*, Mapping> mapping{{address, {.physical = physical, .offset = offset, .bytes = bytes}}};
  if (physical->device == kNoDevice) {
    physical->shared->attach_for_host(place, bytes, offset);
  } else if (physical->shared) {
    physical->shared->attach(place, bytes, offset);
  }
  allocations().insert({.range = range,
                        .kind = physical->kind(),
                        .device = physical->device,
                        .is_borrowed = physical->is_borrowed()},
                       reservation->pages);
  state().mappings.merge(mapping);
  if (physical->shared) return notify(&Observer::shared, range);
  physical->moved_to = place;
  backend().move_pages(place, physical->home.get() + offset, bytes);
}

void unmap_memory(void* address) {
  drain_all();
  const std::lock_guard lock(state().mutex);
  const auto node = state().mappings.extract(address);
  if (node.empty()) refuse_runtime_call("{} is not the start of a mapping.", address);
  const auto& [physical, offset, bytes] = node.mapped();
  auto* const place = static_cast<std::byte*>(address);
  allocations().remove(address, physical->kind(), physical->is_borrowed());
  if (physical->shared) return backend().renew_pages(place, bytes);
  physical->moved_to = nullptr;
  backend().move_pages(physical->home.get() + offset, place, bytes);
}

uint64_t export_physical(Handle handle, bool is_open_to_all) {
  const std::shared_ptr<Physical> physical = state().physical.at(handle);
  const std::lock_guard lock(state().mutex);
  if (physical->device == kNoDevice) not_built("Exporting the host's physical memory");
  if (physical->is_imported) refuse_runtime_call("Imported memory cannot be exported again.");
  SharedPages& pages = share(*physical);
  if (!physical->is_exported) pages.add({.bytes = physical->bytes, .is_open_to_all = is_open_to_all});
  physical->is_exported = true;
  return static_cast<uint64_t>(pages.ticket());
}

void allow_import(uint64_t shareable, std::span<const int32_t> processes) {
  const std::lock_guard lock(state().mutex);
  for (const auto& physical : state().physical.all()) {
    if (physical->is_exported && physical->shared->ticket() == SharedFile::Ticket{shareable})
      return physical->shared->allow(0, processes);
  }
  refuse_runtime_call("This process has exported no live memory as {:#x}.", shareable);
}

Handle import_physical(Device& device, uint64_t shareable) {
  auto pages = std::make_unique<SharedPages>(SharedFile::Ticket{shareable});
  const auto physical = std::make_shared<Physical>(pages->granted(0).bytes, device.id());
  physical->shared = std::move(pages);
  physical->is_imported = true;
  return state().physical.add(physical);
}

}  // namespace foothill::runtime
