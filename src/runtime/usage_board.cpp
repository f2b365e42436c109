// npu-smi finds the file among a process's open ones. It holds an int64 of bytes for each device.
#include "runtime/usage_board.h"

#include <mutex>
#include <optional>
#include <utility>

#include "base/host/per_process.h"
#include "base/host/shared_file.h"
#include "base/settings.h"

namespace foothill::runtime {
namespace {

struct UsageBoard {
  bool is_tried = false;
  std::mutex mutex;
  std::optional<SharedFile> file;
  std::shared_ptr<std::byte> counts;
};

}  // namespace

void post_usage(int physical_device, int64_t change) noexcept {
  UsageBoard& board = per_process<UsageBoard>();
  const std::lock_guard lock(board.mutex);
  if (!std::exchange(board.is_tried, true)) {
    try {
      const size_t bytes = settings().devices * sizeof(int64_t);
      board.counts = board.file.emplace("usage", bytes).map(bytes);
    } catch (const std::exception&) {
      return;  // the program matters more than its line in the table
    }
  }
  if (board.counts) reinterpret_cast<int64_t*>(board.counts.get())[physical_device] += change;
}

}  // namespace foothill::runtime
