#include "runtime/memory/allocation_refs.h"

#include <algorithm>
#include <span>

#include "runtime/memory/registration.h"

namespace foothill::runtime {
namespace {

constexpr size_t kUsualCount = 4;

const Block& block_of(const std::shared_ptr<const void>& owner) {
  return *static_cast<const Block*>(owner.get());
}

// The mappings of one reserved range have its pages as their storage.
bool are_joined(const Block& block, const Block& next) {
  return block.kind == next.kind &&
         (block.kind == MemoryKind::mapped || (block.storage && block.storage == next.storage));
}

[[noreturn]] void invalid_access(Status status, std::string_view name, ByteRange range,
                                 std::string_view problem) {
  throw InvalidAccess(status, text("{} {}", name, problem), name, range);
}

[[noreturn]] void misplaced(Status status, std::string_view name, ByteRange range, std::string_view place) {
  invalid_access(status, name, range, text("starts at {:#x}, which is {}.", range.begin, place));
}

[[noreturn]] void overrun(Status status, std::string_view name, ByteRange range, uintptr_t limit) {
  invalid_access(status, name, range,
                 text("spans {} bytes from {:#x}, but its allocation ends after {} of them.", range.size(),
                      range.begin, limit - range.begin));
}

}  // namespace

void AllocationRefs::add(ByteRange range, std::string_view name, Status status) {
  if (range.begin == range.end) return;
  if (range.begin > range.end) fail(status, "{} runs past the end of the address space.", name);
  if (recently_added(range)) return;

  std::shared_ptr<const Block> block = device_block_at(range.begin);
  if (!block) {
    misplaced(status, name, range,
              allocations().at(range.begin)
                  ? "host memory and not device memory"
                  : "not in device memory: it is a host address, freed or out of bounds");
  }
  add_from(std::move(block), range, name, status);
}

void AllocationRefs::add_from(std::shared_ptr<const Block> block, ByteRange range, std::string_view name,
                              Status status) {
  if (owners_.empty()) owners_.reserve(kUsualCount);
  while (block->range.end < range.end) {
    std::shared_ptr<const Block> next = allocations().at(block->range.end);
    if (!next || !are_joined(*block, *next)) overrun(status, name, range, block->range.end);
    owners_.push_back(std::move(block));
    block = std::move(next);
  }
  owners_.push_back(std::move(block));
}

bool AllocationRefs::add_host(ByteRange range, std::string_view name) {
  std::shared_ptr<const Block> block = allocations().find(range);
  if (!block) return false;
  // A client may register only part of a buffer.
  if (!block->storage && !block->range.contains(range)) return false;
  if (block->range.begin > range.begin) {
    invalid_access(
        Status::runtime_invalid_argument, name, range,
        text("spans {} bytes from {:#x}, which runs into another allocation.", range.size(), range.begin));
  }
  if (block->kind != MemoryKind::pinned) {
    misplaced(Status::runtime_invalid_argument, name, range, "device memory and not host memory");
  }
  add_from(std::move(block), range, name, Status::runtime_invalid_argument);
  return true;
}

void AllocationRefs::check_still_allocated() const {
  for (const auto& owner : owners_) {
    const Block& block = block_of(owner);
    if (block.freed) {
      throw InvalidAccess(
          Status::vector_core_fault,
          text("The {} bytes of device memory at {:#x} were freed while an operator still needed them.",
               block.range.size(), block.range.begin),
          "", block.range);
    }
  }
}

// Clients carve many tensors from one allocation, so this spares most look-ups and their lock.
bool AllocationRefs::recently_added(ByteRange range) const {
  return std::ranges::any_of(
      std::span(owners_).last(std::min(owners_.size(), kUsualCount)), [&](const auto& owner) {
        const Block& block = block_of(owner);
        return block.range.contains(range) && block.kind != MemoryKind::pinned && !block.freed;
      });
}

}  // namespace foothill::runtime
