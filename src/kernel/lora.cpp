// The arguments are those of the kernels' entry points in vllm-ascend's csrc/kernels. Each token has an
// adapter, or none if its index is negative. Shrinking gives y = scale x A', in fp32, and expanding adds x B'
// to y.
#include "kernel/lora.h"

#include <bit>
#include <cstring>

#include "device/tile_math.h"
#include "kernel/launch.h"
#include "kernel/recorder.h"

namespace foothill::kernel {
namespace {

constexpr std::string_view kSource = "vllm-ascend:csrc/kernels";
constexpr int64_t kRowsAtOnce = 32;

struct Variant {
  bool has_segments;  // sgmv: the indices are for runs of tokens
  bool expands;
  DType dtype;
};

struct Arguments {
  uintptr_t x = 0, weight = 0, indices = 0, lengths = 0, y_in = 0, y_out = 0;
  uint32_t index_count = 0, length_count = 0, tokens = 0, tokens_per_core = 0;
  uint32_t depth = 0, columns = 0, y_offset = 0, y_stride = 0;
  float scale = 1;
};

// Each lies at its natural alignment.
Arguments unpack(std::span<const std::byte> bytes, const Variant& variant) {
  size_t offset = 0;
  const auto take = [&](auto&... values) {
    const auto one = [&](auto& value) {
      offset = (offset + sizeof value - 1) / sizeof value * sizeof value;
      if (offset + sizeof value > bytes.size())
        refuse_runtime_call("argsSize is {}, which is too little for a LoRA kernel.", bytes.size());
      std::memcpy(&value, &bytes[offset], sizeof value);
      offset += sizeof value;
    };
    (one(values), ...);
  };
  Arguments given;
  take(given.x, given.weight, given.indices, given.index_count);
  if (variant.has_segments) take(given.lengths, given.length_count);
  if (variant.expands) take(given.y_in);
  take(given.y_out, given.tokens, given.tokens_per_core, given.depth, given.columns);
  if (variant.expands) {
    take(given.y_offset, given.y_stride);
  } else {
    take(given.scale);
    given.y_stride = given.columns;
  }
  return given;
}

// The kernels copy whole blocks of 32 bytes, and have a reduction for only four ranks.
void check_sizes(const Arguments& given, const Variant& variant) {
  const uint32_t hidden = variant.expands ? given.columns : given.depth;
  const uint32_t rank = variant.expands ? given.depth : given.columns;
  if (hidden % 16 != 0 || hidden == 0)
    refuse_runtime_call("The hidden size is {}, but must be a multiple of 16; source: {}", hidden, kSource);
  if (rank == 0 || (variant.expands && (!std::has_single_bit(rank) || rank < 8 || rank > 64)))
    refuse_runtime_call("The rank is {}, but must be 8, 16, 32 or 64; source: {}", rank, kSource);
}

// For one thread.
class Reach {
 public:
  Reach(const KernelLaunch& launch, Recorder* recorder) : memory_(launch), recorder_(recorder) {}

  std::byte* load(uintptr_t pointer, int64_t first, int64_t count, DType dtype) {
    return reach(kLoad, pointer, first, count, dtype);
  }
  std::byte* store(uintptr_t pointer, int64_t first, int64_t count, DType dtype) {
    return reach(kStore, pointer, first, count, dtype);
  }
  int64_t integer(uintptr_t pointer, int64_t index) {
    int64_t value = 0;
    std::memcpy(&value, load(pointer, index, 1, DType::i64), sizeof value);
    return value;
  }

 private:
  static constexpr AccessSite kLoad{};
  static constexpr AccessSite kStore{.writes = true};

  std::byte* reach(const AccessSite& site, uintptr_t pointer, int64_t first, int64_t count, DType dtype) {
    const uintptr_t begin = pointer + bytes_of(dtype, first);
    const ByteRange range{.begin = begin, .end = begin + bytes_of(dtype, count)};
    const intptr_t shift = memory_.shift(site, pointer, range);
    if (recorder_ != nullptr && site.writes)
      recorder_->write(site, pointer, range, 0, [](auto) { return false; });
    if (recorder_ != nullptr && !site.writes) recorder_->read(site, pointer, range);
    return reinterpret_cast<std::byte*>(begin + shift);
  }

  GlobalMemory memory_;
  Recorder* recorder_;
};

// Neighbouring tokens of one adapter.
struct Run {
  int64_t first;
  int64_t count;
  int64_t adapter;
};

class LoraFunction final : public Function {
 public:
  LoraFunction(std::string_view name, Variant variant) : name_(interned(name)), variant_(variant) {}

  std::string_view name() const override { return name_; }

  void describe(KernelLaunch& launch) const override {
    const Arguments given = unpack(launch.arguments, variant_);
    launch.pointers = {{.name = "x", .address = given.x},
                       {.name = "weight", .address = given.weight},
                       {.name = "indices", .address = given.indices},
                       {.name = "y", .address = given.y_out, .may_write = true}};
    if (variant_.has_segments) launch.pointers.push_back({.name = "seqLen", .address = given.lengths});
    if (variant_.expands && given.y_in != given.y_out)
      launch.pointers.push_back({.name = "yIn", .address = given.y_in});
  }

  void run(const KernelLaunch& launch, KernelFootprint* footprint) const override {
    const Arguments given = unpack(launch.arguments, variant_);
    check_sizes(given, variant_);
    Recorder recorder(true);
    Reach reach(launch, footprint != nullptr ? &recorder : nullptr);
    const auto note = [&] {
      if (footprint != nullptr)
        *footprint = std::move(recorder).finish([](auto...) { return std::string(); });
    };
    try {
      const std::vector<Run> runs = runs_of(given, launch.blocks, reach);
      if (footprint != nullptr) {
        for (const Run& each : runs) multiply(given, each, reach);
      } else {
        tile_math().in_parallel(std::ssize(runs), [&](int64_t begin, int64_t end) {
          Reach own(launch, nullptr);
          for (int64_t index = begin; index < end; ++index) multiply(given, runs[index], own);
        });
      }
    } catch (...) {
      note();
      throw;
    }
    note();
  }

 private:
  std::vector<Run> runs_of(const Arguments& given, int64_t blocks, Reach& reach) const {
    const int64_t tokens = std::min<int64_t>(given.tokens, blocks * given.tokens_per_core);
    const int64_t entries = variant_.has_segments ? given.length_count : tokens;
    std::vector<Run> runs;
    for (int64_t entry = 0, token = 0; entry < entries && token < tokens; ++entry) {
      const int64_t length = variant_.has_segments ? reach.integer(given.lengths, entry) : 1;
      const int64_t end = token + std::clamp<int64_t>(length, 0, tokens - token);
      const int64_t adapter = end > token ? reach.integer(given.indices, entry) : -1;
      for (; adapter >= 0 && token < end; ++token) {
        const bool joins = !runs.empty() && runs.back().adapter == adapter &&
                           runs.back().first + runs.back().count == token && runs.back().count < kRowsAtOnce;
        if (!joins) runs.push_back({.first = token, .count = 0, .adapter = adapter});
        ++runs.back().count;
      }
      token = end;
    }
    return runs;
  }

  void multiply(const Arguments& given, const Run& run, Reach& reach) const {
    const int64_t depth = given.depth;
    const int64_t columns = given.columns;
    const DType x_type = variant_.expands ? DType::f32 : variant_.dtype;
    const DType y_type = variant_.expands ? variant_.dtype : DType::f32;
    const int64_t matrix = checked_mul(columns, depth);
    std::byte* const x = reach.load(given.x, run.first * depth, run.count * depth, x_type);
    std::byte* const weight =
        reach.load(given.weight, checked_mul(run.adapter, matrix), matrix, variant_.dtype);
    const auto row_of_y = [&](int64_t row) { return (run.first + row) * given.y_stride + given.y_offset; };

    std::vector<float> sums(run.count * columns);
    for (int64_t row = 0; variant_.expands && row < run.count; ++row) {
      tile_math().converter(y_type, DType::f32)(
          &sums[row * columns], reach.load(given.y_in, row_of_y(row), columns, y_type), columns);
    }
    tile_math().product(View::dense(nullptr, {run.count, depth}, x_type),
                        View::dense(nullptr, {columns, depth}, variant_.dtype).permuted({1, 0}),
                        View::dense(nullptr, {run.count, columns}, DType::f32), variant_.expands,
                        false)(x, weight, reinterpret_cast<std::byte*>(sums.data()));
    for (float& sum : sums) sum *= given.scale;
    for (int64_t row = 0; row < run.count; ++row) {
      tile_math().converter(DType::f32, y_type)(reach.store(given.y_out, row_of_y(row), columns, y_type),
                                                &sums[row * columns], columns);
    }
  }

  std::string_view name_;
  Variant variant_;
};

}  // namespace

std::shared_ptr<const Function> lora_function(std::string_view name) {
  for (const bool has_segments : {false, true}) {
    for (const bool expands : {false, true}) {
      for (const DType dtype : {DType::f16, DType::bf16}) {
        if (name != text("{}gmv_{}_{}", has_segments ? 's' : 'b', expands ? "expand" : "shrink",
                         dtype == DType::f16 ? "half" : "bfloat16_t"))
          continue;
        return std::make_shared<LoraFunction>(
            name, Variant{.has_segments = has_segments, .expands = expands, .dtype = dtype});
      }
    }
  }
  return nullptr;
}

}  // namespace foothill::kernel
