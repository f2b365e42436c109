#include "kernel/scheduler.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <utility>

#include "base/host/pages.h"

namespace foothill::kernel {
namespace {

// A poll that hands over to another fiber counts as many, so that either kind of deadlock is soon reported.
constexpr int64_t kMaxStalls = int64_t{1} << 24;
constexpr int64_t kStallsPerHandOver = 64;
constexpr size_t kStackBytes = size_t{2} << 20;

// makecontext passes only integers.
thread_local SerialScheduler* starting = nullptr;

struct Unmap {
  void operator()(void* stack) const { munmap(stack, kStackBytes); }
};

}  // namespace

struct SerialScheduler::Fiber {
  ucontext_t context{};
  std::unique_ptr<void, Unmap> stack;
};

SerialScheduler::SerialScheduler(int64_t blocks, int64_t cores) : blocks_(blocks), cores_(cores) {}
SerialScheduler::~SerialScheduler() = default;

void SerialScheduler::run(FunctionRef<void()> work) {
  work_ = &work;
  running_ = fibers_.emplace_back(std::make_unique<Fiber>()).get();
  work_and_leave();
  if (failure_) std::rethrow_exception(failure_);
}

int64_t SerialScheduler::next_block() {
  note_progress();
  return failure_ || started_ == blocks_ ? -1 : started_++;
}

// Only the caller's fiber comes back from this, once all the others have left.
void SerialScheduler::work_and_leave() {
  try {
    (*work_)();
  } catch (...) {
    if (!failure_) failure_ = std::current_exception();
  }
  if (waiting_.empty()) return switch_to(*fibers_.front());
  Fiber* const next = waiting_.front();
  waiting_.pop_front();
  switch_to(*next);
}

SerialScheduler::Fiber& SerialScheduler::start_fiber() {
  Fiber& fiber = *fibers_.emplace_back(std::make_unique<Fiber>());
  void* const stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED)
    fail(Status::out_of_memory, "The host has no room for the stack of a block that waits.");
  fiber.stack.reset(stack);
  mprotect(stack, small_page_bytes(), PROT_NONE);
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes};
  starting = this;
  makecontext(&fiber.context, [] { starting->work_and_leave(); }, 0);
  return fiber;
}

void SerialScheduler::switch_to(Fiber& next) {
  if (&next != running_) swapcontext(&std::exchange(running_, &next)->context, &next.context);
}

void SerialScheduler::yield(Origin line) {
  const auto under_way = std::ssize(waiting_) + 1;
  stalls_ += under_way == 1 ? 1 : kStallsPerHandOver;
  if (stalls_ > kMaxStalls) {
    throw KernelFault(
        KernelFault::Kind::deadlock, line,
        started_ == blocks_
            ? "Every block that is left waits for something that none of them does."
            : text("All {} cores wait, so the other {} blocks can never start.", cores_, blocks_ - started_));
  }
  if (started_ < blocks_ && under_way < cores_) waiting_.push_front(&start_fiber());
  waiting_.push_back(running_);
  Fiber* const next = waiting_.front();
  waiting_.pop_front();
  switch_to(*next);
  if (failure_) std::rethrow_exception(failure_);
}

void SerialScheduler::barrier(Origin line) {
  note_progress();
  for (const int64_t all = round_up(++arrivals_, blocks_); arrivals_ < all;) yield(line);
}

}  // namespace foothill::kernel
