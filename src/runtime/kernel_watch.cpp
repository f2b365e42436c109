#include "runtime/kernel_watch.h"

#include <csignal>
#include <cstdio>
#include <mutex>
#include <vector>

#include "base/host/per_process.h"

namespace foothill::runtime {
namespace {

constexpr std::chrono::seconds kPatience{5};

struct Watches {
  std::mutex mutex;
  std::vector<const KernelWatch*> running;  // the oldest first
  const KernelWatch* overdue = nullptr;
  struct sigaction programs_action{};
  bool has_spoken = false;
};

bool is_handler(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

}  // namespace

KernelWatch::KernelWatch(std::string_view kernel) : kernel_(kernel) {
  auto& watches = per_process<Watches>();
  const std::lock_guard lock(watches.mutex);
  watches.running.push_back(this);
}

KernelWatch::~KernelWatch() {
  auto& watches = per_process<Watches>();
  const std::lock_guard lock(watches.mutex);
  std::erase(watches.running, this);
  if (watches.overdue != this) return;
  watches.overdue = nullptr;
  struct sigaction now{};
  sigaction(SIGINT, nullptr, &now);
  // Without the flag, the program has set another action meanwhile.
  if ((now.sa_flags & SA_RESETHAND) != 0) sigaction(SIGINT, &watches.programs_action, nullptr);
}

void KernelWatch::review() {
  auto& watches = per_process<Watches>();
  const std::lock_guard lock(watches.mutex);
  if (watches.overdue != nullptr || watches.running.empty()) return;
  const KernelWatch& oldest = *watches.running.front();
  if (std::chrono::steady_clock::now() - oldest.start_ < kPatience) return;
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if (!is_handler(action)) return;
  watches.overdue = &oldest;
  watches.programs_action = action;
  action.sa_flags |= static_cast<int>(SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  if (watches.has_spoken) return;
  watches.has_spoken = true;
  std::fprintf(stderr, "foothill: %.*s has run for %d seconds. If it is endless, press Ctrl-C twice.\n",
               static_cast<int>(oldest.kernel_.size()), oldest.kernel_.data(),
               static_cast<int>(kPatience.count()));
}

}  // namespace foothill::runtime
