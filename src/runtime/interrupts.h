// Ctrl-C. Python acts on it only between calls, and a wait for queued work can take hours. No work is dropped
// while the process lives, so a program that goes on still gets right values.
#pragma once

#include "runtime/stream.h"

namespace foothill::runtime {

// Goes in front of the process's handler of SIGINT, if it has one. `client_is_exiting` is asked on a thread
// that waits, and only after a Ctrl-C.
void listen_for_interrupts(bool (*client_is_exiting)());

// One call's wait, for work that uses none of the caller's pageable memory.
class ClientWait {
 public:
  explicit ClientWait(Deadline deadline = {});

  // Returns at the position or the deadline. Fails if a Ctrl-C comes, and neither follows soon.
  void until(Stream& stream, uint64_t position) const;

 private:
  Deadline deadline_;
  Clock::time_point earlier_interrupt_;
};

// Holds back a caller that is far ahead of the stream, but not just after a Ctrl-C.
void wait_for_room(Stream& stream, uint64_t position);

// For a process that waits in order to exit: it dies of a Ctrl-C whose work has outlasted its grace.
void end_process_if_interrupted();

}  // namespace foothill::runtime
