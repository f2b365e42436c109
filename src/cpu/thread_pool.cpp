#include "cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/dims.h"
#include "base/host/per_process.h"
#include "base/host/threads.h"
#include "base/settings.h"
#include "device/client_activity.h"

namespace foothill::cpu {
namespace {

// Long enough to bridge the gap between two kernels of a busy stream.
constexpr std::chrono::microseconds kLinger{50};
// Below this a second thread costs more than it saves.
constexpr int64_t kMinBytesPerPart = int64_t{64} << 10;
// Several parts for each thread, so that one which loses its core holds up little.
constexpr int64_t kPartsPerThread = 8;

thread_local bool inside_job = false;

class Job {
 public:
  Job(int64_t count, FunctionRef<void(int64_t)> body) : count_(count), body_(body) {}

  bool run_next_part() {
    const int64_t part = next_.fetch_add(1, std::memory_order_relaxed);
    if (part >= count_) return false;
    inside_job = true;
    try {
      body_(part);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
      next_.store(count_, std::memory_order_relaxed);
    }
    inside_job = false;
    return true;
  }

  void run_remaining_parts() {
    while (run_next_part()) {
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  int64_t count_;
  FunctionRef<void(int64_t)> body_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

class Pool {
 public:
  Pool() { workers_.reserve(thread_count()); }

  void run(Job& job, int64_t parts) {
    // Run serially while another stream holds the workers, or while the client needs the only other core.
    while ((thread_count() == 2 && ClientActivity::is_busy()) ||
           taken_.exchange(true, std::memory_order_acquire)) {
      if (!job.run_next_part()) return;
    }
    job_ = &job;
    ++generation_;
    wake(static_cast<int>(std::min<int64_t>(parts, thread_count())) - 1);
    job.run_remaining_parts();
    job_ = nullptr;
    while (visitors_ != 0) std::this_thread::yield();
    taken_.store(false, std::memory_order_release);
  }

 private:
  void wake(int wanted) noexcept {
    while (std::ssize(workers_) < wanted && start_worker()) {
    }
    keep_workers_off(sched_getcpu());
    if (sleepers_ == 0) return;
    {
      const std::lock_guard wait_for_those_falling_asleep(mutex_);
    }
    for (int i = 0; i < wanted; ++i) wakeup_.notify_one();
  }

  // When no core looks idle, Linux wakes a worker on the waker's core, and migrates it more slowly than a
  // kernel runs. So workers are kept off that core. Large machines have idle cores, and skip the system
  // calls.
  void keep_workers_off(int core) noexcept {
    constexpr size_t kMaxWorkers = 7;
    if (core == avoided_core_ || workers_.size() > kMaxWorkers) return;
    avoided_core_ = core;
    cpu_set_t others;
    if (core < 0 || sched_getaffinity(0, sizeof others, &others) != 0 || CPU_COUNT(&others) < 2) return;
    CPU_CLR(core, &others);
    for (const pthread_t worker : workers_) pthread_setaffinity_np(worker, sizeof others, &others);
  }

  // If the system refuses a thread, the job runs on those that it has.
  bool start_worker() noexcept {
    try {
      workers_.reserve(workers_.size() + 1);
      std::thread thread = start_thread([this] { serve(); });
      workers_.push_back(thread.native_handle());
      thread.detach();
    } catch (const std::exception&) {
      return false;
    }
    pthread_setname_np(workers_.back(), "foothill-pool");
    avoided_core_ = -1;
    return true;
  }

  [[noreturn]] void serve() {
    for (;;) {
      const uint64_t seen = generation_;
      ++visitors_;
      if (Job* job = job_) job->run_remaining_parts();
      --visitors_;
      wait_for_job_after(seen);
    }
  }

  void wait_for_job_after(uint64_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + kLinger;
    while (std::chrono::steady_clock::now() < deadline) {
      if (generation_ != seen) return;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wakeup_.wait(lock, [&] { return generation_ != seen; });
    --sleepers_;
  }

  std::atomic<bool> taken_ = false;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<int> visitors_ = 0;  // workers that may hold job_
  std::atomic<int> sleepers_ = 0;
  std::vector<pthread_t> workers_;
  int avoided_core_ = -1;
  std::mutex mutex_;
  std::condition_variable wakeup_;
};

}  // namespace

int thread_count() { return settings().threads; }

bool in_parallel() { return inside_job; }

void parallel_parts(int64_t count, FunctionRef<void(int64_t)> body) {
  if (count <= 1 || inside_job || thread_count() == 1) {
    for (int64_t part = 0; part < count; ++part) body(part);
    return;
  }
  Job job(count, body);
  per_process<Pool>().run(job, count);
  job.rethrow();
}

void parallel_for(int64_t count, int64_t bytes_per_item, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  const int64_t least = ceil_div(kMinBytesPerPart, std::max<int64_t>(bytes_per_item, 1));
  if (count < 2 * least) return body(0, count);
  const int64_t step = std::max(least, ceil_div(count, kPartsPerThread * thread_count()));
  parallel_parts(ceil_div(count, step),
                 [&](int64_t part) { body(part * step, std::min(count, (part + 1) * step)); });
}

}  // namespace foothill::cpu
