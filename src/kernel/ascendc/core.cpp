#include "kernel/ascendc/core.h"

#include <cstdio>
#include <cstring>

#include "base/chip.h"

namespace foothill::ascendc {
namespace {

using Fault = KernelFault::Kind;
using Found = KernelFinding::Kind;

constexpr std::array<std::string_view, 5> kMemoryNames = {"UB", "L1", "L0A", "L0B", "L0C"};
// What a direct launch's host code adds to its workspace, as GetLibApiWorkSpaceSize says.
constexpr int64_t kSystemWorkspace = int64_t{16} << 20;

thread_local Core* running_core = nullptr;

int64_t capacity_of(Memory memory) {
  constexpr std::array<int64_t, 5> kKibibytes = {0, 512, 64, 64, 128};
  return memory == Memory::ub ? chip().ub_bytes : kKibibytes[static_cast<int>(memory)] << 10;
}

Place place_of(const Grid& grid, int64_t core) {
  const bool is_cube = grid.is_cube(core);
  Place place{.block_index = grid.block_index(core),
              .blocks = grid.launch.blocks,
              .sub_block_index = is_cube ? 0 : core % grid.cores_per_block(),
              .sub_blocks = is_cube ? 1 : grid.vector_cores,
              .is_cube = is_cube,
              .is_mixed = grid.is_mixed,
              .reserved_workspace = grid.context == nullptr ? kSystemWorkspace : 0};
  if (grid.context != nullptr) {
    const Grid::Parameter& workspace = grid.parameters.end()[-2];
    place.system_workspace = reinterpret_cast<uint8_t*>(workspace.address + workspace.shift);
    place.tiling_key = grid.context->tiling_key;
  }
  return place;
}

}  // namespace

std::string event_name(int flag) {
  return text("{}_{}", static_cast<Pipe>(flag / kEvents / 8), static_cast<Pipe>(flag / kEvents % 8));
}

Core::Core(Grid& launch, int64_t core)
    : grid(launch), number(core), place(place_of(launch, core)), clock{{core, 1}}, global_(launch.launch) {
  if (grid.checker) checker.emplace(grid.checker->findings, grid.kernel.definition.unit->auto_sync);
  if (place.block_index == grid.traced_core && !place.is_cube) schedule_.emplace(grid.pipe_calls);
}

Core::~Core() {
  for (const LocalBlock& memory : memories_) {
    if (memory.address != nullptr) math.give_back(memory);
  }
  grid.scheduler != nullptr ? static_cast<void>(grid.waiting.erase(number)) : void();
  running_core = nullptr;
}

Core* Core::running() { return running_core; }

Core& Core::expect_running(const Call& call) {
  if (running_core != nullptr) return *running_core;
  std::fprintf(stderr, "foothill: %s is for a kernel, but the host called it.\n", call.name);
  std::abort();
}

void Core::run() {
  running_core = this;
  if (_setjmp(exit_) != 0) std::rethrow_exception(failure_);
  grid.kernel.call(grid.kernel.entry, grid.arguments.data());
  if (checker) check_what_is_left();
}

void Core::fault(Fault kind, std::string_view message) const {
  throw KernelFault(kind, origin(), text("{} on {}: {}", call_.name, grid.name_of(number), message));
}

void Core::expect(const Local& tensor, DTypeSet dtypes) const {
  if (dtypes.has(dtype_of(tensor))) return;
  fault(Fault::other, text("{} has it for {}, but not for {}.", chip().name, dtypes,
                           tensor.type == Type::other ? "this type" : describe(dtype_of(tensor))));
}

void Core::expect_aligned(const Local& tensor, int64_t alignment) const {
  const auto excess = static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.at) % alignment);
  if (excess != 0)
    fault(Fault::alignment,
          text("A local operand must start on a multiple of {} bytes, but lies {} past one.", alignment,
               excess));
}

void Core::note(Found kind, std::string_view message, std::string_view advice) const {
  if (checker)
    grid.checker->findings.add(
        kind, *line_, nullptr, [&] { return text("{} {}", call_.name, message); }, advice);
}

// New memory holds NaNs, so that every run gives the same bits.
LocalBuffer& Core::buffer_at(Memory memory, int64_t offset, int64_t bytes) {
  LocalBlock& block = memories_[static_cast<int>(memory)];
  const int64_t capacity = capacity_of(memory);
  if (block.address == nullptr) {
    block = math.borrow(capacity);
    std::memset(block.address, 0xFF, capacity);
    if (checker && memory == Memory::ub) checker->watch(block.address, capacity);
  }
  const bool fits = offset + bytes <= capacity;
  // Of a TPipe's buffers, only the first that does not fit is reported.
  if (!fits && !std::exchange(is_over_budget_, true)) {
    note(Found::bounds,
         text("needs {} bytes of {}, which has {}.", offset + bytes, kMemoryNames[static_cast<int>(memory)],
              capacity),
         "Count every buffer in the tiling, and twice if it is doubled.");
  }
  return buffers_.emplace_back(LocalBuffer{{.begin = block.address + offset,
                                            .end = block.address + offset + bytes,
                                            .is_watched = checker || !fits},
                                           memory,
                                           ByteRange::at(block.address, capacity)});
}

void Core::fault_outside(const Local& tensor, int64_t offset, int64_t bytes) const {
  const auto* const buffer = static_cast<const LocalBuffer*>(tensor.buffer);
  if (buffer == nullptr) fault(Fault::bounds, "A LocalTensor has no buffer. InitBuffer must come first.");
  const auto first =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.at) + offset - buffer->limits.begin);
  fault(Fault::bounds, text("It reaches bytes {} to {} of {}, which has {}.", first, first + bytes,
                            kMemoryNames[static_cast<int>(buffer->memory)], buffer->limits.size()));
}

void Core::start_checking(Issue issue) {
  line_ = &grid.checker->line_of(call_);
  has_read_unwritten_ = false;
  if (issue == Issue::none) return;
  PipeOrder& order = checker->order;
  pipe_ = issue == Issue::scalar ? Pipe::scalar
          : issue == Issue::mte2 ? Pipe::mte2
          : issue == Issue::mte3 ? Pipe::mte3
                                 : Pipe::vector;
  order.issue(pipe_);
  if (issue == Issue::drained) {
    order.connect(Pipe::all, Pipe::all);
  } else if (issue >= Issue::library) {
    order.connect(Pipe::vector, Pipe::vector);
    order.connect(Pipe::scalar, Pipe::vector);
    if (issue == Issue::library_awaited) order.connect(Pipe::vector, Pipe::scalar);
  }
  if (schedule_) schedule_->place(*line_, pipe_, order);
}

void Core::check(const Local& tensor, const std::byte* at, int64_t bytes, bool writes) {
  const auto& buffer = *static_cast<const LocalBuffer*>(tensor.buffer);
  if (bytes == 0) return;
  if (at < buffer.begin || at + bytes > buffer.end) {
    note(writes ? Found::bounds : Found::unconfirmed,
         text("{} bytes {} to {} of a local buffer of {}.", writes ? "writes" : "reads", at - buffer.begin,
              at + bytes - buffer.begin, buffer.end - buffer.begin),
         "Give InitBuffer room for whole blocks and repeats, or shorten the call.");
  }
  if (buffer.is_idle && buffer.released_by != nullptr) {
    note(Found::freed,
         text("uses a tensor after its FreeTensor at {}.", describe(buffer.released_by->origin)),
         "Free a tensor only after its last use.");
  }
  if (buffer.memory != Memory::ub) return;
  checker->access(*line_, pipe_, at, bytes, writes);
  if (schedule_) schedule_->place(*line_, pipe_, checker->order);
  if (writes) return checker->mark(at, bytes, has_read_unwritten());
  has_read_unwritten_ |= checker->is_unwritten(at, bytes);
}

// The next kernel on this core would start with them.
void Core::check_what_is_left() const {
  Findings& findings = grid.checker->findings;
  for (const auto& [flag_number, flag] : state.flags) {
    if (flag.count == 0) continue;
    findings.add(
        Found::deadlock, *flag.sets.front().second, nullptr,
        [&] {
          return text("Flag {} of {} is still set when the kernel ends.", flag_number % kEvents,
                      event_name(flag_number));
        },
        "Pair each SetFlag with a WaitFlag, or a later kernel may pass a wait too soon, or hang.");
  }
  if (state.atomic != Atomic::none && state.last_atomic != nullptr) {
    findings.add(
        Found::unconfirmed, *state.last_atomic, nullptr,
        [] { return std::string("The kernel ends with its atomic mode still on, after this copy."); },
        "Call SetAtomicNone after the last atomic copy.");
  }
}

// An address belongs to the last parameter at or before it, if it lies in that one's allocation.
Global Core::bind(const void* address) {
  const auto host = reinterpret_cast<uintptr_t>(address);
  const Grid::Parameter* before = nullptr;
  const Grid::Parameter* nearest = nullptr;
  const auto gap = [&](const Grid::Parameter* parameter) {
    return host - parameter->address - parameter->shift;
  };
  const auto distance = [&](const Grid::Parameter* parameter) {
    return std::min(gap(parameter), -gap(parameter));
  };
  for (const Grid::Parameter& each : grid.parameters) {
    if (before == nullptr || gap(&each) < gap(before)) before = &each;
    if (nearest == nullptr || distance(&each) < distance(nearest)) nearest = &each;
  }
  const Grid::Parameter itself{.address = host, .shift = 0};
  for (const Grid::Parameter* owner : {before, &itself}) {
    const uintptr_t device = owner == nullptr ? 0 : host - owner->shift;
    if (owner == nullptr || !global_.reaches(owner->address, {device, device + 1})) continue;
    const auto& [pointer, range, shift] = global_.window_of(owner->address);
    const auto on_host = [&](uintptr_t at) { return reinterpret_cast<std::byte*>(at + shift); };
    // Cores that take turns may be waiting for each other's stores.
    return {.at = on_host(device),
            .pointer = pointer,
            .shift = shift,
            .open_begin = on_host(range.begin),
            .open_end = on_host(grid.scheduler != nullptr ? range.begin : range.end)};
  }
  if (nearest == nullptr || host == 0) nearest = &itself;
  return {.at = reinterpret_cast<std::byte*>(host), .pointer = nearest->address, .shift = nearest->shift};
}

std::byte* Core::reach(const Global& tensor, ByteRange range, bool writes) {
  if (!global_.reaches(tensor.pointer, range))
    global_.fault({.origin = origin(), .writes = writes}, tensor.pointer, range);
  empty_copies_ = 0;
  return reinterpret_cast<std::byte*>(range.begin + global_.window_of(tensor.pointer).shift);
}

const std::byte* Core::read(const Global& tensor, int64_t offset, int64_t bytes) {
  const ByteRange range = ByteRange::at(tensor.at - tensor.shift + offset, bytes);
  const std::byte* const at = reach(tensor, range, false);
  last_read_ = range.begin;
  if (checker) grid.checker->read(*this, pipe_, tensor.pointer, range);
  return at;
}

std::byte* Core::write(const Global& tensor, int64_t offset, int64_t bytes, const void* values) {
  const ByteRange range = ByteRange::at(tensor.at - tensor.shift + offset, bytes);
  std::byte* const at = reach(tensor, range, true);
  note_progress();
  if (checker)
    grid.checker->write(*this, pipe_, tensor.pointer, range, at, static_cast<const std::byte*>(values));
  return at;
}

// A tile length of zero gives a loop that never advances.
void Core::note_empty_copy() {
  constexpr int64_t kFewest = 1000;
  constexpr std::chrono::seconds kPatience{2};
  const auto now = std::chrono::steady_clock::now();
  if (empty_copies_++ == 0) first_empty_copy_ = now;
  if (empty_copies_ > kFewest && now - first_empty_copy_ > kPatience)
    fault(Fault::deadlock,
          text("It has copied nothing {} times in a row, so its loop seems endless.", empty_copies_));
}

// A core that flushes, reads one place and flushes again is waiting for another's store.
void Core::flush_cache() {
  polls = true;
  const uintptr_t polled = std::exchange(last_read_, 0);
  if (polled != 0 && std::exchange(last_polled_, polled) == polled && grid.scheduler != nullptr) yield();
}

void Core::note_progress() {
  if (grid.scheduler == nullptr) return;
  grid.vain_waits = 0;
  grid.scheduler->note_progress();
}

void Core::yield() {
  grid.scheduler->yield(origin());
  running_core = this;
}

void Core::wait_until(FunctionRef<bool()> holds, std::string what) {
  waits_for_ = std::move(what);
  note_progress();
  grid.waiting[number] = this;
  while (!holds()) {
    if (++grid.vain_waits <= 2 * std::ssize(grid.waiting) + 2) {
      yield();
      continue;
    }
    std::map<std::string, std::string> cores_by_line;
    for (const auto& [other, core] : grid.waiting) {
      std::string& cores = cores_by_line[text("{} at {}", core->waits_for_, describe(core->origin()))];
      cores += text("{}{}", cores.empty() ? "" : ", ", grid.name_of(other));
    }
    std::string message = "No core can go on.";
    for (const auto& [wait, cores] : cores_by_line) message += text(" Waiting for {}: {}.", wait, cores);
    fault(Fault::deadlock, text("{} The others have ended, or have no core to start on.", message));
  }
  grid.waiting.erase(number);
  note_progress();
}

}  // namespace foothill::ascendc
