// The state of the Triton program that a thread is running, and the calls that its code makes.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>

#include "device/tile_math.h"
#include "kernel/recorder.h"
#include "kernel/scheduler.h"

namespace foothill::kernel::triton {

struct Program;

// The compiled code passes words. A scalar takes one; a tile takes its base, its offset, its sizes and its
// strides.
using RuntimeCall = std::function<int64_t(Program& program, const int64_t* words)>;

// Spans the tiles that a load has let the program read where they lie.
struct Loan {
  const AccessSite* site;
  ByteRange range;
};

// A thread reuses one for the programs that it runs in turn.
struct Program {
  Program(const KernelLaunch& launch, std::span<const RuntimeCall> kernel_calls);
  Program(const Program&) = delete;
  ~Program();

  // It lasts until it is freed, or the Program ends.
  std::byte* allocate(size_t bytes);

  std::span<const RuntimeCall> calls;
  GlobalMemory memory;
  const TileMath& math = tile_math();
  SerialScheduler* scheduler = nullptr;  // null while programs run in parallel
  Recorder* recorder = nullptr;
  int64_t index = 0;
  std::array<int32_t, 3> id{};
  std::vector<LocalBlock> buffers;
  std::vector<Loan> lent;
  std::map<const AccessSite*, size_t> last_polled;           // a hash of the address and the value
  std::map<std::pair<std::string, int64_t>, int64_t> flags;  // sets, less waits

  // For a kernel that is split, as python/foothill/triton/halves.py describes.
  SerialScheduler* halves = nullptr;
  bool starts_as_cube = false;
  std::map<int64_t, int64_t> words;
  std::map<int64_t, std::byte*> shared_buffers;  // they are among `buffers`
};

// One entry of the manifest's `calls`.
class CallSpec {
 public:
  explicit CallSpec(const nlohmann::json& entry);

  std::string_view name() const { return name_; }
  Origin origin() const { return origin_; }
  bool flag(const char* key) const;
  int64_t number(const char* key) const;
  std::string text(const char* key) const;

  size_t size() const { return operands_.size(); }
  DType dtype(size_t operand) const { return operands_.at(operand).dtype; }

  // Where an operand is among the words.
  struct Operand {
    DType dtype;
    int rank;  // negative for a scalar
    int first_word;

    int64_t scalar(const int64_t* words) const { return words[first_word]; }
    std::byte* data(const int64_t* words) const {
      return reinterpret_cast<std::byte*>(words[first_word] + words[first_word + 1] * bytes_of(dtype));
    }
    View view(const int64_t* words) const {
      const std::span axes(words + first_word + 2, 2 * static_cast<size_t>(rank));
      return {.base = reinterpret_cast<std::byte*>(words[first_word]),
              .offset = words[first_word + 1],
              .shape = Dims(axes.first(rank)),
              .strides = Dims(axes.last(rank)),
              .dtype = dtype};
    }
  };
  Operand operator[](size_t operand) const { return operands_.at(operand); }

 private:
  const nlohmann::json& entry_;
  std::string name_;
  Origin origin_;
  std::vector<Operand> operands_;
};

// Each is null unless the call is of its kind.
RuntimeCall memory_call(const CallSpec& spec);
RuntimeCall math_call(const CallSpec& spec);
RuntimeCall control_call(const CallSpec& spec);

}  // namespace foothill::kernel::triton
