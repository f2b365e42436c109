// Where torch_npu's caching allocator reports each block (pytorch:torch_npu/csrc/profiler/mstx_mgr.cpp).
#include <span>

#include "abi/compat/torch_npu.h"
#include "abi/guard.h"
#include "device/observer.h"

using namespace foothill;

struct TakenBlocks {
  struct Block {
    uint32_t device;
    const void* address;
    uint64_t bytes;
  };

  const void* heap;
  int kind;
  size_t count;
  const Block* blocks;
};

struct ReturnedBlocks {
  struct Block {
    int kind;  // 0 for an address
    const void* address;
  };

  size_t count;
  const Block* blocks;
};

namespace {

// A domain's handle only has to tell it from the others.
using abi::torch_npu::kCachingDomain;

// With its task queue on, torch_npu reports a block as free before it launches the work that uses it.
bool reports_come_in_order() {
  static const bool in_order = !abi::torch_npu::has_task_queue();
  return in_order;
}

}  // namespace

extern "C" {

const void* mstxDomainCreateA(const char* name) {
  return name != nullptr && name == kCachingDomain ? &kCachingDomain : nullptr;
}

void mstxMemRegionsRegister(const void* domain, const TakenBlocks* taken) {
  if (domain != &kCachingDomain || taken == nullptr) return;
  abi::guard(__func__, [&] {
    if (!reports_come_in_order()) return;
    for (const auto& block : std::span(taken->blocks, taken->count)) {
      notify(&Observer::block_taken, ByteRange::at(block.address, block.bytes));
    }
  });
}

void mstxMemRegionsUnregister(const void* domain, const ReturnedBlocks* returned) {
  if (domain != &kCachingDomain || returned == nullptr) return;
  abi::guard(__func__, [&] {
    if (!reports_come_in_order()) return;
    for (const auto& block : std::span(returned->blocks, returned->count)) {
      notify(&Observer::block_returned, reinterpret_cast<uintptr_t>(block.address));
    }
  });
}
}
