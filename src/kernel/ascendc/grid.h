// One run of an Ascend C kernel: its cores, and what they share.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "foothill/device/runtime.h"
#include "kernel/ascendc/checks/global_checker.h"
#include "kernel/scheduler.h"

namespace foothill::ascendc {

class Core;

struct DefinedKernel : Kernel {
  // Calls the kernel, which returns at once.
  explicit DefinedKernel(const Kernel& kernel);

  Definition definition{};
};

// What an operator's tiling adds to a launch.
struct OperatorContext {
  uint64_t tiling_key;
  std::vector<size_t> bytes;  // of each pointer's tensor. The last two are the workspace and the tiling
};

// The signals that have reached one core, or that one has sent, and are not yet taken.
using Signals = std::deque<CoreClock>;

struct Grid {
  struct Parameter {
    uintptr_t address;
    intptr_t shift;  // to the host's address, which is what the kernel is given
  };

  // `context` is null for a direct launch.
  Grid(const DefinedKernel& kernel, const KernelLaunch& launch, const OperatorContext* context);

  void run(KernelFootprint* footprint);

  // Cores are numbered block by block: its vector cores, and then its cube core.
  int64_t cores_per_block() const { return vector_cores + cube_cores; }
  int64_t cores() const { return launch.blocks * cores_per_block(); }
  bool is_cube(int64_t core) const { return core % cores_per_block() == vector_cores; }
  // As GetBlockIdx gives it.
  int64_t block_index(int64_t core) const;
  std::string name_of(int64_t core) const;

  const DefinedKernel& kernel;
  const KernelLaunch& launch;
  const OperatorContext* context;
  std::vector<std::byte> arguments;
  std::vector<Parameter> parameters;
  int vector_cores = 1;  // of each block
  int cube_cores = 0;
  bool is_mixed = false;

  // The rest is only for cores that take turns.
  kernel::SerialScheduler* scheduler = nullptr;
  std::unique_ptr<GlobalChecker> checker;
  int traced_core = kNoCore;
  std::vector<PipeCall> pipe_calls;
  std::map<int64_t, const Core*> waiting;
  int64_t vain_waits = 0;  // since any core last moved
  std::map<std::array<int64_t, 3>, Signals> signals;
};

}  // namespace foothill::ascendc
