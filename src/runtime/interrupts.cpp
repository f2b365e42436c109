#include "runtime/interrupts.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <utility>

#include "base/error.h"

namespace foothill::runtime {
namespace {

// Work that ends within this leaves the program to meet Ctrl-C as it would with a card.
constexpr std::chrono::seconds kGrace{2};
constexpr std::chrono::milliseconds kGlance{100};
constexpr Clock::time_point kNone{};

// Cleared once the program shows that it goes on, by starting another wait that is not part of its exit.
std::atomic<Clock::time_point> last_interrupt = kNone;
void (*earlier_handler)(int) = nullptr;
bool (*is_exiting)() = nullptr;

void on_interrupt(int signal) {
  last_interrupt = Clock::now();
  earlier_handler(signal);
}

bool is_overdue(Clock::time_point interrupt) {
  return interrupt != kNone && Clock::now() > interrupt + kGrace;
}

}  // namespace

void listen_for_interrupts(bool (*client_is_exiting)()) {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  const bool is_plain_handler =
      (action.sa_flags & SA_SIGINFO) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  if (!is_plain_handler) return;
  is_exiting = client_is_exiting;
  earlier_handler = std::exchange(action.sa_handler, on_interrupt);
  sigaction(SIGINT, &action, nullptr);
}

ClientWait::ClientWait(Deadline deadline) : deadline_(deadline) {
  if (is_overdue(last_interrupt) && !is_exiting()) last_interrupt = kNone;
  earlier_interrupt_ = last_interrupt;
}

void ClientWait::until(Stream& stream, uint64_t position) const {
  const Clock::time_point end = deadline_.value_or(Clock::time_point::max());
  while (!stream.reached(position) && !stream.wait_for(position, std::min(end, Clock::now() + kGlance))) {
    if (Clock::now() >= end) return;
    const Clock::time_point interrupt = last_interrupt;
    if (!is_overdue(interrupt)) continue;
    if (is_exiting()) end_process_if_interrupted();
    if (interrupt == earlier_interrupt_) continue;
    fail(Status::wait_timed_out, "Ctrl-C ended the wait. The queued work goes on until the process exits.");
  }
}

void wait_for_room(Stream& stream, uint64_t position) {
  while (Clock::now() > last_interrupt.load() + kGrace &&
         !stream.wait_for(position, Clock::now() + kGlance)) {
  }
}

void end_process_if_interrupted() {
  if (!is_overdue(last_interrupt)) return;
  std::fputs("foothill: interrupted, so the work that is still queued is dropped.\n", stderr);
  std::fflush(stdout);
  std::signal(SIGINT, SIG_DFL);
  kill(getpid(), SIGINT);
}

}  // namespace foothill::runtime
