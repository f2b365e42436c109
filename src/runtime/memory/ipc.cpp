#include "runtime/memory/ipc.h"

#include <charconv>
#include <map>

#include "base/host/pages.h"
#include "base/host/per_process.h"
#include "runtime/memory/allocations.h"
#include "runtime/memory/in_use.h"
#include "runtime/memory/shared_pages.h"

namespace foothill::runtime {
namespace {

struct Key {
  static constexpr std::string_view kPrefix = "foothill-";
  static constexpr size_t kTicketDigits = 16;

  static Key parse(const std::string& typed) {
    uint64_t ticket = 0;
    uint32_t grant = 0;
    if (typed.size() > kPrefix.size() + kTicketDigits) {
      const char* const digits = &typed[kPrefix.size()];
      std::from_chars(digits, digits + kTicketDigits, ticket, 16);
      std::from_chars(digits + kTicketDigits, typed.data() + typed.size(), grant, 16);
    }
    const Key key{.ticket = SharedFile::Ticket{ticket}, .grant = grant};
    if (key.printed() != typed) refuse_runtime_call("{:?} is no key from aclrtIpcMemGetExportKey.", typed);
    return key;
  }

  std::string printed() const {
    return text("{}{:016x}{:08x}", kPrefix, static_cast<uint64_t>(ticket), grant);
  }

  SharedFile::Ticket ticket;
  uint32_t grant;
};

struct Ipc {
  std::mutex mutex;
  std::map<uintptr_t, std::unique_ptr<SharedPages>> by_address;  // of the allocations that have moved
  std::map<std::string, SharedPages*> exports;
  std::multimap<std::string, void*> imports;

  SharedPages& exported(const std::string& key) {
    const auto found = exports.find(key);
    if (found == exports.end()) refuse_runtime_call("This process has no open key {:?}.", key);
    return *found->second;
  }
};

Ipc& state() { return per_process<Ipc>(); }

std::unique_ptr<SharedPages> move_to_shared_pages(const Block& block) {
  auto* const address = reinterpret_cast<std::byte*>(block.range.begin);
  const size_t bytes = round_up(block.range.size(), small_page_bytes());
  auto pages = std::make_unique<SharedPages>(bytes);
  MemoryInUse::without(&block, [&] {
    pages->copy_from(address, bytes, 0);
    pages->attach(address, bytes, 0);
  });
  notify(&Observer::shared, block.range);
  return pages;
}

}  // namespace

std::string export_memory(const void* address, size_t bytes, bool is_open_to_all) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const std::shared_ptr<const Block> block = allocations().at(begin);
  if (!block || block->kind != MemoryKind::device || block->is_borrowed)
    refuse_runtime_call("{} is not in a live allocation from aclrtMalloc.", address);
  if (bytes == 0 || bytes > block->range.end - begin)
    refuse_runtime_call("size is {}, but must be from 1 to {}.", bytes, block->range.end - begin);

  const std::lock_guard lock(state().mutex);
  if (block->freed) refuse_runtime_call("Another thread freed the memory during this call.");
  std::unique_ptr<SharedPages>& pages = state().by_address[block->range.begin];
  if (!pages) pages = move_to_shared_pages(*block);
  const Grant grant{.offset = begin - block->range.begin, .bytes = bytes, .is_open_to_all = is_open_to_all};
  std::string key = Key{.ticket = pages->ticket(), .grant = pages->add(grant)}.printed();
  state().exports.emplace(key, pages.get());
  return key;
}

void allow_import(const std::string& key, std::span<const int32_t> processes) {
  const std::lock_guard lock(state().mutex);
  state().exported(key).allow(Key::parse(key).grant, processes);
}

void* import_memory(Device& device, const std::string& key) {
  const auto [ticket, index] = Key::parse(key);
  const SharedPages pages(ticket);
  const Grant grant = pages.granted(index);
  const size_t lead = grant.offset % small_page_bytes();
  const std::shared_ptr<std::byte> storage = device_pages(lead + grant.bytes);
  pages.attach(storage.get(), lead + grant.bytes, grant.offset - lead);
  std::byte* const address = storage.get() + lead;

  std::multimap<std::string, void*> entry{{key, address}};
  allocations().insert({.range = ByteRange::at(address, grant.bytes),
                        .kind = MemoryKind::device,
                        .device = device.id(),
                        .is_borrowed = true},
                       storage);
  const std::lock_guard lock(state().mutex);
  state().imports.merge(entry);
  return address;
}

void close_shared_memory(const std::string& key) {
  const std::lock_guard lock(state().mutex);
  if (const auto [first, end] = state().imports.equal_range(key); first != end) {
    allocations().remove(state().imports.extract(std::prev(end)).mapped(), MemoryKind::device,
                         /*is_borrowed=*/true);
    return;
  }
  state().exported(key).withdraw(Key::parse(key).grant);
  state().exports.erase(key);
}

void withdraw_exports(const void* address) {
  const std::lock_guard lock(state().mutex);
  const auto node = state().by_address.extract(reinterpret_cast<uintptr_t>(address));
  if (node.empty()) return;
  std::erase_if(state().exports, [&](const auto& entry) { return entry.second == node.mapped().get(); });
}

}  // namespace foothill::runtime
