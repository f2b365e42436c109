// A core that runs a kernel. It makes each call at once, in program order: only the checker knows of pipes.
#pragma once

#include <chrono>
#include <csetjmp>
#include <optional>

#include "device/tile_math.h"
#include "kernel/ascendc/checks/local_checker.h"
#include "kernel/ascendc/checks/pipe_schedule.h"
#include "kernel/ascendc/grid.h"

namespace foothill::ascendc {

inline constexpr int64_t kBlockBytes = 32;
inline constexpr int64_t kRepeatBytes = 256;
inline constexpr int kEvents = 8;  // for each ordered pair of pipes

inline DType dtype_of(const Local& tensor) { return static_cast<DType>(tensor.type); }
inline int64_t width_of(const Local& tensor) { return bytes_of(dtype_of(tensor)); }

// Where a call runs, and what it waits for by itself.
enum class Issue : uint8_t {
  none,  // it touches no memory
  scalar,
  vector,
  mte2,
  mte3,
  library,          // on the vector pipe, between barriers
  library_awaited,  // likewise, and the scalar unit waits for it
  drained,          // with every pipe idle before and after
};

struct LocalBuffer : Buffer {
  Memory memory;
  ByteRange limits;  // of that memory
  Queue* owner = nullptr;
  bool is_idle = false;
  const Line* released_by = nullptr;
  PipeClock clock{};  // of its last EnQue or FreeTensor
};

// A kernel only holds its address.
inline namespace v1 {
struct Queue {
  Pipe from;
  Pipe to;
  int depth;
  std::vector<LocalBuffer*> buffers;
  size_t next = 0;  // the buffers take turns
  std::deque<LocalBuffer*> queued;
};
}  // namespace v1

class Core {
 public:
  Core(Grid& launch, int64_t core);
  Core(const Core&) = delete;
  ~Core();

  // Null off a core.
  static Core* running();
  void run();

  // Calls `body` for the kernel. A fault leaves by a jump, since the caller may be a destructor.
  template <class Body>
  static decltype(auto) enter(const Call& call, Issue issue, const Body& body) {
    Core& core = expect_running(call);
    try {
      core.call_ = call;
      if (core.checker) core.start_checking(issue);
      return body(core);
    } catch (...) {
      core.failure_ = std::current_exception();
    }
    _longjmp(core.exit_, 1);
  }
  static Core& expect_running(const Call& call);

  [[noreturn]] void fault(KernelFault::Kind kind, std::string_view message) const;
  template <class... Args>
  void require(bool holds, fmt::format_string<Args...> pattern, Args&&... values) const {
    if (!holds) fault(KernelFault::Kind::other, vtext(pattern.str, fmt::make_format_args(values...)));
  }
  void expect(const Local& tensor, DTypeSet dtypes) const;
  void expect_aligned(const Local& tensor, int64_t alignment = kBlockBytes) const;
  // Under the checker, a finding at this call. `message` follows the call's name.
  void note(KernelFinding::Kind kind, std::string_view message, std::string_view advice) const;
  Origin origin() const { return origin_at(call_.file, call_.line); }
  std::string_view call_name() const { return call_.name; }
  const Line& line() const { return *line_; }

  // Its own memory. Offsets count bytes.
  LocalBuffer& buffer_at(Memory memory, int64_t offset, int64_t bytes);
  std::byte* address(const Local& tensor, int64_t offset, int64_t bytes) const {
    const auto* const buffer = static_cast<const LocalBuffer*>(tensor.buffer);
    if (buffer == nullptr || bytes < 0 || !buffer->limits.contains(ByteRange::at(tensor.at + offset, bytes)))
      fault_outside(tensor, offset, bytes);
    return tensor.at + offset;
  }
  const std::byte* read(const Local& tensor, int64_t offset, int64_t bytes) {
    const std::byte* const at = address(tensor, offset, bytes);
    if (checker) check(tensor, at, bytes, false);
    return at;
  }
  // What is written counts as unwritten if anything that was read since the last write does.
  std::byte* write(const Local& tensor, int64_t offset, int64_t bytes) {
    std::byte* const at = address(tensor, offset, bytes);
    if (checker) check(tensor, at, bytes, true);
    return at;
  }
  bool has_read_unwritten() { return std::exchange(has_read_unwritten_, false); }

  // Global memory.
  Global bind(const void* address);
  const std::byte* read(const Global& tensor, int64_t offset, int64_t bytes);
  // `values` are what will be stored, or null for an atomic operation.
  std::byte* write(const Global& tensor, int64_t offset, int64_t bytes, const void* values);
  void note_empty_copy();
  void flush_cache();

  // Lets other cores run until `holds`. `what` ends "It waits for".
  void wait_until(FunctionRef<bool()> holds, std::string what);

  Grid& grid;
  const int64_t number;
  Place place;
  const TileMath& math = tile_math();
  std::optional<LocalChecker> checker;
  CoreClock clock;
  bool polls = false;  // whether it has just flushed its cache, as before it reads another core's signal

  struct Flag {
    std::deque<std::pair<PipeClock, const Line*>> sets;  // only under the checker
    int count = 0;
  };
  struct {
    void* pipe = nullptr;
    std::array<int64_t, 5> reserved{};  // of each Memory
    std::deque<Queue> queues;
    std::map<int, Flag> flags;
    std::array<uint8_t, 64> taken_events{};  // bits, for each pair of pipes
    std::array<uint64_t, 2> mask = {UINT64_MAX, UINT64_MAX};
    bool mask_counts = false;
    float dequantization_scale = 1;
    Atomic atomic = Atomic::none;
    DType atomic_type = DType::undefined;
    const Line* last_atomic = nullptr;
    std::array<uint16_t, 4> merged{};
  } state;

 private:
  [[noreturn]] void fault_outside(const Local& tensor, int64_t offset, int64_t bytes) const;
  void start_checking(Issue issue);
  void check(const Local& tensor, const std::byte* at, int64_t bytes, bool writes);
  void check_what_is_left() const;
  std::byte* reach(const Global& tensor, ByteRange range, bool writes);
  void note_progress();
  void yield();

  Call call_{};
  const Line* line_ = nullptr;
  Pipe pipe_ = Pipe::scalar;
  std::optional<PipeSchedule> schedule_;
  std::jmp_buf exit_;
  std::exception_ptr failure_;
  std::array<LocalBlock, 5> memories_{};
  std::deque<LocalBuffer> buffers_;
  kernel::GlobalMemory global_;
  bool has_read_unwritten_ = false;
  bool is_over_budget_ = false;
  std::string waits_for_;
  uintptr_t last_read_ = 0;
  uintptr_t last_polled_ = 0;
  int64_t empty_copies_ = 0;
  std::chrono::steady_clock::time_point first_empty_copy_;
};

// Room to work in, from the thread's cache.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : block_(tile_math().borrow(count * sizeof(T))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { tile_math().give_back(block_); }

  T* get() const { return reinterpret_cast<T*>(block_.address); }
  T& operator[](int64_t index) const { return get()[index]; }

 private:
  LocalBlock block_;
};

// Numbered within a core, by its pipes and its id.
constexpr int flag_number(Pipe from, Pipe to, int id) {
  return (static_cast<int>(from) * 8 + static_cast<int>(to)) * kEvents + id;
}

// As in HardEvent::V_MTE3.
std::string event_name(int flag_number);

}  // namespace foothill::ascendc
