#include "base/host/limits.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>

#include "base/dims.h"
#include "base/error.h"

namespace foothill {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kNoLimit = int64_t{1} << 60;
// Reserved for the program's own objects, and for what small tasks touch between two readings of the limit.
constexpr int64_t kReserve = 128 * kMiB;

// kNoLimit if the file is missing, or says "max" or -1.
int64_t limit_in(const std::string& path) {
  int64_t value = 0;
  return std::ifstream(path) >> value && value >= 0 ? std::min(value, kNoLimit) : kNoLimit;
}

int64_t amount_in(const std::string& path) {
  int64_t value = 0;
  std::ifstream(path) >> value;
  return value;
}

// Lines that begin with a name and a number.
std::map<std::string, int64_t> table_in(const std::string& path) {
  std::map<std::string, int64_t> table;
  std::ifstream file(path);
  for (std::string name; file >> name >> table[name];) file.ignore(std::numeric_limits<int>::max(), '\n');
  return table;
}

// Inside a container only the last of these may exist, and it is then the container's own.
std::vector<std::string> groups_of(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, names, path;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    if (!names.empty() && text(",{},", names).find(text(",{},", controller)) == std::string::npos) continue;
    const std::string mount = text("{}/sys/fs/cgroup/{}", root, names.empty() ? "" : controller);
    for (; path.size() > 1; path.erase(path.rfind('/'))) folders.push_back(mount + path + "/");
    folders.push_back(mount + "/");
  }
  return folders;
}

// The page cache counts against a group's limit, but gives way.
int64_t spare_in_group(const std::string& folder, int64_t free_swap) {
  if (const int64_t limit = limit_in(folder + "memory.max"); limit < kNoLimit) {
    auto stat = table_in(folder + "memory.stat");
    const int64_t swap = limit_in(folder + "memory.swap.max") - amount_in(folder + "memory.swap.current");
    return limit - amount_in(folder + "memory.current") + stat["active_file"] + stat["inactive_file"] +
           std::clamp<int64_t>(swap, 0, free_swap);
  }
  if (const int64_t limit = limit_in(folder + "memory.limit_in_bytes"); limit < kNoLimit) {
    auto stat = table_in(folder + "memory.stat");
    const int64_t with_swap =
        limit_in(folder + "memory.memsw.limit_in_bytes") - amount_in(folder + "memory.memsw.usage_in_bytes");
    return std::min(limit - amount_in(folder + "memory.usage_in_bytes") + free_swap, with_swap) +
           stat["total_active_file"] + stat["total_inactive_file"];
  }
  return kNoLimit;
}

}  // namespace

HostLimits::HostLimits(std::string root)
    : root_(std::move(root)),
      cpu_groups_(groups_of(root_, "cpu")),
      memory_groups_(groups_of(root_, "memory")) {}

std::optional<int> HostLimits::cpu_quota() const {
  std::optional<int> least;
  for (const std::string& folder : cpu_groups_) {
    int64_t quota = amount_in(folder + "cpu.cfs_quota_us");
    int64_t period = amount_in(folder + "cpu.cfs_period_us");
    std::ifstream(folder + "cpu.max") >> quota >> period;
    if (quota <= 0 || period <= 0) continue;
    least = static_cast<int>(std::min<int64_t>(ceil_div(quota, period), least.value_or(INT32_MAX)));
  }
  return least;
}

SpareMemory HostLimits::spare_memory() const {
  auto kilobytes = table_in(root_ + "/proc/meminfo");
  const int64_t free_swap = kilobytes["SwapFree:"] << 10;
  const int64_t machine =
      kilobytes.contains("MemAvailable:") ? (kilobytes["MemAvailable:"] << 10) + free_swap : kNoLimit;
  int64_t least = machine;
  for (const std::string& folder : memory_groups_) {
    least = std::min(least, spare_in_group(folder, free_swap));
  }
  return {.bytes = std::max<int64_t>(least - kReserve, 0), .limited_by_cgroup = least < machine};
}

// Never destroyed: stream threads may still run while the process exits.
const HostLimits& host_limits() {
  static const auto& limits = *new HostLimits;
  return limits;
}

void expect_spare(int64_t bytes, SpareMemory spare) {
  if (bytes <= spare.bytes) return;
  fail(Status::out_of_memory,
       "The host{} can spare only {} MiB, and this needs {} MiB more of it. Device memory is the host's too, "
       "from when it is first written. --memory or FOOTHILL_MEMORY gives the device a capacity that the host "
       "has.",
       spare.limited_by_cgroup ? ", under its cgroup's limit," : "", spare.bytes / kMiB,
       (bytes - 1) / kMiB + 1);
}

void expect_spare(int64_t bytes) {
  if (bytes >= kReserve / 8) expect_spare(bytes, host_limits().spare_memory());
}

}  // namespace foothill
