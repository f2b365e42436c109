// The limits of containers, from files as Linux writes them.
#include "base/host/limits.h"

#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

using foothill::HostLimits;

namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kReserve = 128 * kMiB;

class FakeRoot {
 public:
  explicit FakeRoot(std::map<std::string, std::string> files) {
    files.try_emplace("proc/meminfo", "MemTotal: 9000000 kB\nMemAvailable: 8388608 kB\nSwapFree: 0 kB\n");
    for (const auto& [name, content] : files) {
      std::filesystem::create_directories((path_ / name).parent_path());
      std::ofstream(path_ / name) << content;
    }
  }
  FakeRoot(const FakeRoot&) = delete;
  ~FakeRoot() { std::filesystem::remove_all(path_); }

  HostLimits limits() const { return HostLimits(path_); }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("foothill-root-" + std::to_string(getpid()));
};

std::string mebibytes(int64_t count) { return std::to_string(count * kMiB) + "\n"; }

}  // namespace

TEST_CASE("without a limit, the machine's own memory counts") {
  const FakeRoot root({{"proc/self/cgroup", "0::/\n"},
                       {"sys/fs/cgroup/cpu.max", "max 100000\n"},
                       {"sys/fs/cgroup/memory.max", "max\n"}});
  CHECK(!root.limits().cpu_quota());
  CHECK(root.limits().spare_memory().bytes == 8192 * kMiB - kReserve);
  CHECK(!root.limits().spare_memory().limited_by_cgroup);
}

TEST_CASE("the tightest limit among a version 2 group's ancestors holds, and its page cache gives way") {
  const FakeRoot root({{"proc/self/cgroup", "0::/jobs/ours\n"},
                       {"sys/fs/cgroup/jobs/cpu.max", "250000 100000\n"},
                       {"sys/fs/cgroup/jobs/ours/cpu.max", "800000 100000\n"},
                       {"sys/fs/cgroup/jobs/ours/memory.max", mebibytes(4096)},
                       {"sys/fs/cgroup/jobs/memory.max", mebibytes(2048)},
                       {"sys/fs/cgroup/jobs/memory.current", mebibytes(1500)},
                       {"sys/fs/cgroup/jobs/memory.stat", "anon 5\ninactive_file " + mebibytes(500)}});
  CHECK(root.limits().cpu_quota() == 3);
  CHECK(root.limits().spare_memory().bytes == 1048 * kMiB - kReserve);
  CHECK(root.limits().spare_memory().limited_by_cgroup);
}

TEST_CASE("a version 1 container sees its own group at the top, under the host's name for it") {
  const FakeRoot root({{"proc/self/cgroup", "5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f\n3:cpuset:/\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
                       {"sys/fs/cgroup/memory/memory.limit_in_bytes", mebibytes(1024)},
                       {"sys/fs/cgroup/memory/memory.usage_in_bytes", mebibytes(300)}});
  CHECK(root.limits().cpu_quota() == 2);
  CHECK(root.limits().spare_memory().bytes == 724 * kMiB - kReserve);
}
