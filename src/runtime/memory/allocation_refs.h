// Checks ranges against the allocation map, and keeps what they lie in mapped.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/view.h"

namespace foothill::runtime {

struct Block;

class AllocationRefs {
 public:
  // Fails with `status` unless `range` lies in one live allocation of device memory.
  // `name` is the argument that the message blames. An empty range always passes.
  void add(ByteRange range, std::string_view name, Status status = Status::vector_core_fault);

  // The same for the host side of a copy. False means pageable memory, whose bounds and lifetime are unknown.
  bool add_host(ByteRange range, std::string_view name);

  // Fails likewise if something pinned has been freed or unmapped since.
  void check_still_allocated() const;

  // For Task::keep_alive.
  std::vector<std::shared_ptr<const void>> release() && { return std::move(owners_); }

 private:
  void add_from(std::shared_ptr<const Block> block, ByteRange range, std::string_view name, Status status);
  bool recently_added(ByteRange range) const;

  std::vector<std::shared_ptr<const void>> owners_;  // each is a Block
};

}  // namespace foothill::runtime
