// Device memory that lies in a shared file, and who may import it.
#pragma once

#include <optional>

#include "base/host/shared_file.h"

namespace foothill::runtime {

// One export of some of the pages.
struct Grant {
  uint64_t offset = 0;
  uint64_t bytes = 0;  // 0 once it is withdrawn
  bool is_open_to_all = false;
};

class SharedPages {
 public:
  explicit SharedPages(size_t bytes);
  explicit SharedPages(SharedFile::Ticket ticket);

  SharedFile::Ticket ticket() const { return file_.ticket(); }
  size_t bytes() const { return bytes_; }

  // The addresses of these three are the back end's, and lie on page boundaries.
  void copy_from(std::byte* address, size_t bytes, size_t offset) const;
  // A forked child gets none of it.
  void attach(std::byte* address, size_t bytes, size_t offset) const;
  // The host can then use `address` itself, and so can a forked child.
  void attach_for_host(std::byte* address, size_t bytes, size_t offset) const;

  // For the exporter. The index names the grant to importers.
  uint32_t add(const Grant& grant);
  void allow(uint32_t index, std::span<const int32_t> processes) const;
  void withdraw(uint32_t index) const;

  // Fails unless this process may import it.
  Grant granted(uint32_t index) const;

 private:
  SharedFile file_;
  size_t bytes_;
  uint32_t grants_ = 0;
};

}  // namespace foothill::runtime
