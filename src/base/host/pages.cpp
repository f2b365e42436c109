#include "base/host/pages.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <memory>

namespace foothill {
namespace {

// The bits are those of Linux's Documentation/admin-guide/mm/pagemap.rst. A page that has only been read is
// the shared page of zeros, which is not exclusive.
bool is_committed(uint64_t entry) {
  constexpr uint64_t kExclusive = uint64_t{1} << 56;
  constexpr uint64_t kSwapped = uint64_t{1} << 62;
  return (entry & (kExclusive | kSwapped)) != 0;
}

}  // namespace

size_t small_page_bytes() { return static_cast<size_t>(getpagesize()); }

size_t largest_page_bytes() {
  static const size_t bytes = [] {
    std::string modes;
    size_t huge = 0;
    std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
    std::ifstream("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size") >> huge;
    return modes.find("[never]") == std::string::npos ? std::max(huge, small_page_bytes())
                                                      : small_page_bytes();
  }();
  return bytes;
}

void for_page_runs(ByteRange range, FunctionRef<void(ByteRange, bool)> visit) {
  const size_t page = small_page_bytes();
  const uintptr_t end = (range.end + page - 1) / page;
  const std::unique_ptr<FILE, int (*)(FILE*)> map(std::fopen("/proc/self/pagemap", "re"), std::fclose);
  std::array<uint64_t, 4096> entries{};
  for (uintptr_t first = range.begin / page; first < end; first += entries.size()) {
    const size_t count = std::min<size_t>(entries.size(), end - first);
    const size_t bytes = count * sizeof(uint64_t);
    if (!map || pread(fileno(map.get()), entries.data(), bytes, first * sizeof(uint64_t)) != bytes) {
      return visit({first * page, end * page}, true);
    }
    for (size_t begin = 0, next = 0; begin < count; begin = next) {
      const bool committed = is_committed(entries[begin]);
      while (next < count && is_committed(entries[next]) == committed) ++next;
      visit({(first + begin) * page, (first + next) * page}, committed);
    }
  }
}

}  // namespace foothill
