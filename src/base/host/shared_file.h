// A file in memory that this user's other processes can open. It has no path, so no crash leaves it behind.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace foothill {

class SharedFile {
 public:
  // Names a file for as long as its creator keeps it open.
  enum class Ticket : uint64_t {};

  // It reads as zeros, and takes memory only where it is written. `kind` is part of its name in /proc.
  SharedFile(std::string_view kind, size_t bytes);
  // Fails with Status::runtime_invalid_argument unless the ticket is of a live file of that kind.
  SharedFile(std::string_view kind, Ticket ticket);
  SharedFile(const SharedFile&) = delete;
  ~SharedFile();

  Ticket ticket() const { return ticket_; }
  pid_t creator() const;

  // A write past the end grows the file. A read is false if the file is too short.
  void write(size_t offset, std::span<const std::byte> bytes) const;
  bool read(size_t offset, std::span<std::byte> bytes) const;

  // Replaces the pages at `address`. The mapping outlives this object.
  void map_over(std::byte* address, size_t bytes, size_t offset) const;
  // The same at new addresses, which are unmapped with their last owner.
  std::shared_ptr<std::byte> map(size_t bytes) const;

 private:
  int descriptor_ = -1;
  Ticket ticket_{};
};

}  // namespace foothill
