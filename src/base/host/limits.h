// What the machine and the process's control groups, of version 1 or 2, let it use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace foothill {

struct SpareMemory {
  int64_t bytes;
  bool limited_by_cgroup;
};

class HostLimits {
 public:
  // Tests give a `root` that stands for /.
  explicit HostLimits(std::string root = "");

  // In whole cores, rounded up.
  std::optional<int> cpu_quota() const;
  // What can still be committed without much risk that Linux kills the process. Read anew each time.
  SpareMemory spare_memory() const;

 private:
  std::string root_;
  // The process's own groups and their ancestors, as a limit on any of them holds.
  std::vector<std::string> cpu_groups_;
  std::vector<std::string> memory_groups_;
};

const HostLimits& host_limits();

// Fails with Status::out_of_memory, naming the host, if `bytes` is more than is spare.
void expect_spare(int64_t bytes, SpareMemory spare);
// The same for memory that is about to be allocated and filled. It passes a small amount without looking.
void expect_spare(int64_t bytes);

}  // namespace foothill
