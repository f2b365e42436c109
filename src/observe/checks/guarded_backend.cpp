// The host-access check. Clients get shadow addresses that are reserved but inaccessible, and only the back
// end gets the real ones.
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <mutex>

#include "base/host/per_process.h"
#include "base/range_map.h"
#include "observe/checks/checker.h"
#include "observe/findings.h"

namespace foothill::observe {
namespace {

// Addresses are cut from an arena in turn, so that a stale pointer does not soon lead to new memory.
constexpr size_t kArenaBytes = size_t{16} << 30;
constexpr size_t kSmallPage = 4096;
constexpr int kShadowFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

bool addresses_are_limited() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

[[noreturn]] void run_out_of_addresses(size_t bytes) {
  fail(Status::out_of_memory,
       "The host refused {} bytes of addresses: see `ulimit -v`. The host-access check takes twice as many "
       "for device memory, and --checks can leave it out.",
       bytes);
}

class ShadowAddresses {
 public:
  std::byte* add(std::byte* real, size_t bytes) {
    const auto alignment = static_cast<int64_t>(bytes < kLargePage ? kSmallPage : kLargePage);
    const size_t room = bytes + kSmallPage + alignment;  // with a gap before it
    const std::lock_guard lock(mutex_);
    if (unused_.size() < room) start_arena(addresses_are_limited() ? room : std::max(room, kArenaBytes));
    const uintptr_t begin = round_up(static_cast<int64_t>(unused_.begin + kSmallPage), alignment);
    unused_.begin = begin + bytes;
    shifts_.assign({begin, begin + bytes},
                   {.to_real = reinterpret_cast<uintptr_t>(real) - begin, .arena = arena_});
    return reinterpret_cast<std::byte*>(begin);
  }

  void remove(ByteRange range) {
    const std::lock_guard lock(mutex_);
    shifts_.erase(range);
  }

  // Host memory stays where it is, in both.
  std::byte* real(const std::byte* address) {
    const std::lock_guard lock(mutex_);
    return moved(address, reinterpret_cast<uintptr_t>(address));
  }

  void translate(std::span<Operand> operands) {
    const std::lock_guard lock(mutex_);
    for (auto& [view, access, temporary] : operands) {
      if (view.present()) view.base = moved(view.base, view.extent().begin);
    }
  }

  bool holds(uintptr_t address) {
    const std::lock_guard lock(mutex_);
    return shifts_.at(address) != nullptr ||
           (address >= reinterpret_cast<uintptr_t>(arena_.get()) && address < unused_.end);
  }

 private:
  struct Shift {
    uintptr_t to_real;
    std::shared_ptr<void> arena;
  };

  // Translates `pointer` by the offset between the shadow address `inside` and its real memory.
  std::byte* moved(const std::byte* pointer, uintptr_t inside) const {
    const Shift* shift = shifts_.at(inside);
    return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(pointer) +
                                        (shift == nullptr ? 0 : shift->to_real));
  }

  void start_arena(size_t bytes) {
    void* address = mmap(nullptr, bytes, PROT_NONE, kShadowFlags, -1, 0);
    if (address == MAP_FAILED) run_out_of_addresses(bytes);
    arena_.reset(address, [bytes](void* arena) { munmap(arena, bytes); });
    unused_ = ByteRange::at(address, bytes);
  }

  std::mutex mutex_;
  RangeMap<Shift> shifts_;
  std::shared_ptr<void> arena_;
  ByteRange unused_;
};

ShadowAddresses& shadow_addresses() { return per_process<ShadowAddresses>(); }

std::byte* real(const std::byte* address) { return shadow_addresses().real(address); }

struct sigaction earlier_action;

// A fault is raised in the code that caused it, and no code of the checker's touches a decoy, so this
// thread holds none of the locks taken here.
void on_fault(int signal, siginfo_t* info, void* context) {
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  if (info->si_code == SEGV_ACCERR && shadow_addresses().holds(address)) {
    try {
      report_host_access(address);
    } catch (const std::bad_alloc&) {
      mark_checks_incomplete("the host has no memory left to report a host access");
    }
  }
  if ((earlier_action.sa_flags & SA_SIGINFO) != 0) return earlier_action.sa_sigaction(signal, info, context);
  sigaction(signal, &earlier_action, nullptr);
  // A real fault comes again by itself, from its own instruction.
  if (info->si_code <= 0) raise(signal);
}

// Not before the first allocation, so that it goes in front of handlers that clients set up as they start.
void catch_faults() {
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &earlier_action);
  });
}

class GuardedBackend final : public Backend {
 public:
  explicit GuardedBackend(Backend& inner) : inner_(inner) {}

  std::byte* allocate(size_t bytes) override {
    catch_faults();
    const auto give_back = [&](std::byte* address) { inner_.release(address, bytes); };
    std::unique_ptr<std::byte, decltype(give_back)> memory(nullptr, give_back);
    try {
      memory.reset(inner_.allocate(bytes));
    } catch (const Error&) {
      run_out_of_addresses(bytes);
    }
    std::byte* shadow = shadow_addresses().add(memory.get(), bytes);
    std::ignore = memory.release();
    return shadow;
  }

  void release(std::byte* address, size_t bytes) noexcept override {
    inner_.release(real(address), bytes);
    shadow_addresses().remove(ByteRange::at(address, bytes));
  }

  void move_pages(std::byte* to, std::byte* from, size_t bytes) override {
    inner_.move_pages(real(to), real(from), bytes);
  }

  // Pinned physical memory is mapped over the shadow addresses too.
  void renew_pages(std::byte* address, size_t bytes) override {
    inner_.renew_pages(real(address), bytes);
    if (mmap(address, bytes, PROT_NONE, kShadowFlags | MAP_FIXED, -1, 0) == MAP_FAILED)
      run_out_of_addresses(bytes);
  }

  void copy(std::byte* to, const std::byte* from, size_t bytes) override {
    inner_.copy(real(to), real(from), bytes);
  }
  void fill(std::byte* to, uint8_t value, size_t bytes) override { inner_.fill(real(to), value, bytes); }

  const Kernel* kernel(std::string_view primitive) const override { return inner_.kernel(primitive); }
  KernelChoice prepare(const Launch& launch) const override { return inner_.prepare(launch); }

  void run(const Launch& launch) override {
    Launch moved = launch;
    shadow_addresses().translate(moved.operands);
    inner_.run(moved);
  }

  std::byte* host_address(std::byte* address) override { return inner_.host_address(real(address)); }

 private:
  Backend& inner_;
};

}  // namespace

Backend& guarded(Backend& backend) {
  if (!wanted(Check::host_access)) return backend;
  static auto& instance = *new GuardedBackend(backend);
  return instance;
}

}  // namespace foothill::observe
