// Printing, faults, and waits between cores.
#include <cstdio>
#include <cstring>

#include "kernel/triton/program.h"

namespace foothill::kernel::triton {
namespace {

template <class T>
T widened(const std::byte* element, DType dtype) {
  T value{};
  tile_math().converter(dtype, compute_type(dtype))(&value, element, 1);
  return value;
}

std::string element_text(const std::byte* element, DType dtype, bool hex) {
  if (dtype == DType::boolean) return (*element & std::byte{1}) != std::byte{0} ? "1" : "0";
  if (hex) {
    uint64_t bits = 0;
    std::memcpy(&bits, element, bytes_of(dtype));
    return text("0x{:0{}x}", bits, 2 * bytes_of(dtype));
  }
  if (dtype == DType::f64) return text("{:f}", widened<double>(element, dtype));
  return is_floating(dtype) ? text("{:f}", widened<float>(element, dtype))
                            : text("{}", widened<int64_t>(element, dtype));
}

// Any number of dense tiles.
RuntimeCall print_call(const CallSpec& spec) {
  std::vector<CallSpec::Operand> tiles;
  tiles.reserve(spec.size());
  for (size_t operand = 0; operand < spec.size(); ++operand) tiles.push_back(spec[operand]);
  return
      [tiles, prefix = spec.text("prefix"), hex = spec.flag("hex")](Program& program, const int64_t* words) {
        std::string line = text("pid ({}, {}, {}){}", program.id[0], program.id[1], program.id[2], prefix);
        for (const CallSpec::Operand& tile : tiles) {
          line += line.ends_with(' ') ? "" : " ";
          line += tile.rank > 0 ? "[" : "";
          for (int64_t index = 0, count = tile.view(words).numel(); index < count; ++index) {
            line += index > 0 ? ", " : "";
            line += element_text(tile.data(words) + bytes_of(tile.dtype, index), tile.dtype, hex);
          }
          line += tile.rank > 0 ? "]" : "";
        }
        std::puts(line.c_str());
        std::fflush(stdout);
        return 0;
      };
}

RuntimeCall fault_call(const CallSpec& spec) {
  return [message = spec.text("message"), origin = spec.origin(),
          kind = spec.flag("bounds") ? KernelFault::Kind::bounds : KernelFault::Kind::other](
             Program& program, const int64_t* /*words*/) -> int64_t {
    throw KernelFault(
        kind, origin,
        text("In program ({}, {}, {}), {}", program.id[0], program.id[1], program.id[2], message));
  };
}

// Unless a kernel is split, its cube and vector parts run in the order in which they are written, which must
// suit their flags.
RuntimeCall flag_call(const CallSpec& spec, int64_t change) {
  return [flag = spec.text("flag"), id = spec[0], change, origin = spec.origin()](Program& program,
                                                                                  const int64_t* words) {
    int64_t& count = program.flags[{flag, id.scalar(words)}];
    if (program.halves != nullptr) {
      while (count + change < 0) program.halves->yield(origin);
      program.halves->note_progress();
    }
    if ((count += change) < 0)
      not_built("A sync_block_wait that comes before its sync_block_set, as at {},", describe(origin));
    return 0;
  };
}

RuntimeCall call_of_a_half(const CallSpec& spec) {
  // The words of the second vector core, which does not run, mirror the first's.
  constexpr int64_t kSecondCore = 1024;
  if (spec.name() == "is_cube")
    return [](Program& program, const int64_t* /*words*/) { return program.starts_as_cube ? 1 : 0; };
  if (spec.name() == "load_word") {
    return [origin = spec.origin()](Program& program, const int64_t* words) {
      program.halves->yield(origin);
      return program.words[words[0] % kSecondCore];
    };
  }
  if (spec.name() == "store_word") {
    return [](Program& program, const int64_t* words) {
      if (words[0] < kSecondCore) program.words[words[0]] = words[1];
      program.halves->note_progress();
      return 0;
    };
  }
  if (spec.name() != "shared_buffer") return nullptr;
  return [number = spec.number("number"), bytes = spec.number("bytes")](Program& program, const int64_t*) {
    std::byte*& buffer = program.shared_buffers[number];
    if (buffer == nullptr) buffer = program.allocate(bytes);
    return reinterpret_cast<int64_t>(buffer);
  };
}

}  // namespace

RuntimeCall control_call(const CallSpec& spec) {
  if (spec.name() == "print") return print_call(spec);
  if (spec.name() == "fault") return fault_call(spec);
  if (spec.name() == "set_flag") return flag_call(spec, 1);
  if (spec.name() == "wait_flag") return flag_call(spec, -1);
  if (spec.name() != "barrier") return call_of_a_half(spec);
  return [origin = spec.origin()](Program& program, const int64_t* /*words*/) {
    program.scheduler->barrier(origin);
    return 0;
  };
}

}  // namespace foothill::kernel::triton
