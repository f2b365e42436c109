#include "kernel/triton/function.h"

#include <cstring>

#include "base/chip.h"
#include "kernel/launch.h"
#include "kernel/triton/program.h"

namespace foothill::kernel::triton {
namespace {

using Grid = std::array<int32_t, 3>;

// MLIR passes each memref<?xi8> as five words. The first is the block of arguments, and the second all of
// memory.
using Entry = void(const void*, const void* arguments, int64_t, int64_t, int64_t, const void*,
                   const void* memory, int64_t, int64_t, int64_t, int32_t x, int32_t y, int32_t z);

RuntimeCall prepare(const CallSpec& spec) {
  for (const auto kind : {memory_call, math_call, control_call}) {
    if (RuntimeCall call = kind(spec)) return call;
  }
  not_built("The function {} in a Triton kernel", spec.name());
}

Grid id_of(int64_t index, const Grid& grid) {
  return {static_cast<int32_t>(index % grid[0]), static_cast<int32_t>(index / grid[0] % grid[1]),
          static_cast<int32_t>(index / grid[0] / grid[1])};
}

std::string described(const Grid& id, const Grid& grid) {
  if (grid[1] == 1 && grid[2] == 1) return text("{}", id[0]);
  return grid[2] == 1 ? text("({}, {})", id[0], id[1]) : text("({}, {}, {})", id[0], id[1], id[2]);
}

class TritonFunction final : public Function {
 public:
  explicit TritonFunction(const Binary& binary) : entry_(binary.symbol("foothill_entry")) {
    const nlohmann::json& manifest = binary.manifest();
    name_ = interned(manifest.at("name").get<std::string>());
    grid_offset_ = manifest.at("grid_offset");
    is_split_ = manifest.at("split");
    is_serial_ = manifest.at("serial");
    programs_synchronize_ = manifest.at("synchronizes");
    cores_ = manifest.at("mix_mode") == "aiv" ? chip().vector_cores : chip().cube_cores;
    for (const auto& pointer : manifest.at("pointers")) {
      pointers_.push_back({.name = interned(pointer.at("name").get<std::string>()),
                           .offset = pointer.at("offset"),
                           .may_write = pointer.at("writes")});
    }
    for (const auto& call : manifest.at("calls")) calls_.push_back(prepare(CallSpec(call)));
  }

  std::string_view name() const override { return name_; }

  // The chip folds the grid onto the blocks that the caller asks for. Here each program is a block.
  void describe(KernelLaunch& launch) const override {
    if (launch.arguments.size() < grid_offset_ + sizeof(Grid)) {
      refuse_runtime_call("argsSize is {}, but {} takes {} bytes.", launch.arguments.size(), name_,
                          grid_offset_ + sizeof(Grid));
    }
    launch.blocks = 1;
    for (const int32_t length : grid_of(launch))
      launch.blocks = checked_mul(launch.blocks, std::max(length, 0));
    launch.pointers.reserve(pointers_.size());
    for (const Pointer& pointer : pointers_) {
      uintptr_t address = 0;
      std::memcpy(&address, &launch.arguments.at(pointer.offset), sizeof address);
      launch.pointers.push_back({.name = pointer.name, .address = address, .may_write = pointer.may_write});
    }
  }

  void run(const KernelLaunch& launch, KernelFootprint* footprint) const override {
    if (footprint != nullptr) return run_recording(launch, *footprint);
    if (is_serial_) return run_in_order(launch, nullptr);
    tile_math().in_parallel(launch.blocks, [&](int64_t begin, int64_t end) {
      Program program(launch, calls_);
      for (int64_t index = begin; index < end; ++index) run_program(launch, program, index);
    });
  }

 private:
  struct Pointer {
    std::string_view name;
    size_t offset;
    bool may_write;
  };

  Grid grid_of(const KernelLaunch& launch) const {
    Grid grid;
    std::memcpy(grid.data(), &launch.arguments[grid_offset_], sizeof grid);
    return grid;
  }

  void run_program(const KernelLaunch& launch, Program& program, int64_t index) const {
    program.index = index;
    program.id = id_of(index, grid_of(launch));
    program.flags.clear();
    program.lent.clear();
    if (!is_split_) return enter(launch, program);
    SerialScheduler halves(2, 2);
    program.halves = &halves;
    program.words.clear();
    halves.run([&] {
      for (int64_t half = 0; (half = halves.next_block()) >= 0;) {
        program.starts_as_cube = half == 1;
        enter(launch, program);
      }
    });
  }

  void enter(const KernelLaunch& launch, const Program& program) const {
    const auto [x, y, z] = program.id;
    reinterpret_cast<Entry*>(entry_.get())(nullptr, launch.arguments.data(), 0, std::ssize(launch.arguments),
                                           1, nullptr, nullptr, 0, INT64_MAX, 1, x, y, z);
  }

  void run_in_order(const KernelLaunch& launch, Recorder* recorder) const {
    SerialScheduler scheduler(launch.blocks, cores_);
    scheduler.run([&] {
      Program program(launch, calls_);
      program.scheduler = &scheduler;
      program.recorder = recorder;
      for (int64_t index = 0; (index = scheduler.next_block()) >= 0;) run_program(launch, program, index);
    });
  }

  void run_recording(const KernelLaunch& launch, KernelFootprint& footprint) const {
    Recorder recorder(programs_synchronize_);
    std::exception_ptr fault;
    try {
      run_in_order(launch, &recorder);
    } catch (...) {
      fault = std::current_exception();
    }
    const Grid grid = grid_of(launch);
    footprint = std::move(recorder).finish([&](int64_t earlier, int64_t later) {
      return text("Programs {} and {}", described(id_of(earlier, grid), grid),
                  described(id_of(later, grid), grid));
    });
    if (fault) std::rethrow_exception(fault);
  }

  std::shared_ptr<void> entry_;
  std::string_view name_;
  size_t grid_offset_;
  bool is_split_;
  bool is_serial_;
  bool programs_synchronize_;
  int cores_;
  std::vector<Pointer> pointers_;
  std::vector<RuntimeCall> calls_;
};

}  // namespace

std::shared_ptr<const Function> load(const Binary& binary) {
  return std::make_shared<TritonFunction>(binary);
}

}  // namespace foothill::kernel::triton
