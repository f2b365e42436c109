// What the scalar unit does: single elements, the core's place, printing and traps.
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "base/scalar.h"
#include "kernel/ascendc/core.h"

namespace foothill::ascendc::inline v1 {
namespace {

void print_elements(const Core& core, const std::byte* elements, DType dtype, uint32_t label,
                    uint32_t count) {
  core.require(dtype != DType::undefined && bits_of(dtype) >= 8, "It cannot print this type.");
  std::string line = text("DumpTensor: desc={}, dump_size={}, data_type={}, {}\n[", label, count, dtype,
                          core.grid.name_of(core.number));
  for (uint32_t index = 0; index < count; ++index) {
    const Scalar value = Scalar::read(elements + bytes_of(dtype, index), dtype);
    line += text("{}{}", index > 0 ? ", " : "",
                 is_floating(dtype) ? text("{:f}", value.real()) : describe(value));
  }
  print("%s]\n", line.c_str());
}

}  // namespace

Place& place() { return Core::expect_running({.name = "GetBlockIdx or its like"}).place; }

Global bind(const void* address) {
  return Core::enter({.name = "SetGlobalBuffer", .file = ""}, Issue::none,
                     [&](Core& core) { return core.bind(address); });
}

void* element(const Call& call, const Local& tensor, int64_t offset, size_t bytes, const void* stored) {
  return Core::enter(call, Issue::scalar, [&](Core& core) {
    if (stored != nullptr) return core.write(tensor, offset, bytes);
    auto* const at = const_cast<std::byte*>(core.read(tensor, offset, bytes));
    // It gives a reference, which may be assigned to.
    if (core.checker && core.call_name() == "operator()") core.checker->mark(at, bytes, false);
    return at;
  });
}

void* element(const Call& call, const Global& tensor, int64_t offset, size_t bytes, const void* stored) {
  return Core::enter(call, Issue::scalar, [&](Core& core) {
    return stored != nullptr ? core.write(tensor, offset, bytes, stored)
                             : const_cast<std::byte*>(core.read(tensor, offset, bytes));
  });
}

void flush_cache(const Call& call) {
  Core::enter(call, Issue::none, [](Core& core) { core.flush_cache(); });
}

void read_tiling(const Call& call, void* to, const void* from, size_t bytes) {
  Core::enter(call, Issue::scalar, [&](Core& core) {
    const Global tiling = core.bind(from);
    size_t given = bytes;
    if (core.grid.context != nullptr && tiling.pointer == core.grid.parameters.back().address) {
      const size_t offset = reinterpret_cast<uintptr_t>(tiling.at) - tiling.pointer;
      given = std::min(bytes,
                       core.grid.context->bytes.back() - std::min(offset, core.grid.context->bytes.back()));
    }
    std::memset(to, 0, bytes);
    if (given > 0) std::memcpy(to, core.read(tiling, 0, given), given);
  });
}

void trap(const Call& call, const char* cause) {
  Core::enter(call, Issue::none, [&](Core& core) { core.fault(KernelFault::Kind::other, cause); });
  std::abort();
}

void divided_by_zero(const Call& call) {
  if (Core::running() != nullptr) trap(call, "Its divisor is zero, or its quotient overflows.");
}

void print(const char* format, ...) {
  va_list values;
  va_start(values, format);
  std::vprintf(format, values);
  va_end(values);
  std::fflush(stdout);
}

void dump(const Call& call, const Local& tensor, uint32_t label, uint32_t count) {
  Core::enter(call, Issue::none, [&](Core& core) {
    print_elements(core, core.address(tensor, 0, count * width_of(tensor)), dtype_of(tensor), label, count);
  });
}

void dump(const Call& call, const Global& tensor, Type type, uint32_t label, uint32_t count) {
  Core::enter(call, Issue::scalar, [&](Core& core) {
    const auto dtype = static_cast<DType>(type);
    print_elements(core, count == 0 ? nullptr : core.read(tensor, 0, bytes_of(dtype, count)), dtype, label,
                   count);
  });
}

}  // namespace foothill::ascendc::inline v1
