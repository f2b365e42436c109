#include "kernel/ascendc/checks/global_checker.h"

#include <cstring>

#include "kernel/ascendc/core.h"

namespace foothill::ascendc {

using Found = KernelFinding::Kind;

const Line& GlobalChecker::line_of(const Call& call) {
  const auto [found, is_new] = lines_.try_emplace({call.line, call.file, call.name});
  if (is_new) {
    const Origin origin = origin_at(call.file, call.line);
    found->second = {.origin = origin,
                     .name = call.name,
                     .load = {.origin = origin},
                     .store = {.origin = origin, .writes = true}};
  }
  return found->second;
}

GlobalChecker::Access GlobalChecker::access_by(const Core& core, Pipe pipe, bool writes, bool commutes) {
  return {.line = &core.line(),
          .core = core.number,
          .epoch = core.clock.at(core.number),
          .call = core.checker->order.now(),
          .pipe = pipe,
          .writes = writes,
          .commutes = commutes};
}

// The compiler is taken to order a core's scalar accesses against its copies.
bool GlobalChecker::precedes(const Access& earlier, const Core& core, Pipe pipe) {
  if (earlier.core != core.number) {
    const auto known = core.clock.find(earlier.core);
    return known != core.clock.end() && known->second >= earlier.epoch;
  }
  const PipeOrder& order = core.checker->order;
  return earlier.pipe == Pipe::scalar || pipe == Pipe::scalar || earlier.call == order.now() ||
         earlier.call <= order.done(earlier.pipe, pipe);
}

void GlobalChecker::report_race(const Access& earlier, const Access& later, uintptr_t pointer,
                                uintptr_t address) {
  const bool is_one_core = earlier.core == later.core;
  const auto message = [&] {
    const auto actor = [&](const Access& access) {
      return is_one_core ? text("pipe {}", access.pipe) : grid_.name_of(access.core);
    };
    return text("{} on {} {} byte {} of {}, which {} at {} {} on {}. Nothing orders the two.",
                later.line->name, actor(later), later.writes ? "writes" : "reads",
                static_cast<intptr_t>(address - pointer), name_of(grid_.launch.pointers, pointer),
                earlier.line->name, describe(earlier.line->origin), earlier.writes ? "writes" : "reads",
                actor(earlier));
  };
  const bool may_be_unused = address > std::min(earlier.surely_used, later.surely_used);
  findings.add(
      may_be_unused ? Found::unconfirmed : Found::race, *later.line, earlier.line, message,
      is_one_core
          ? how_to_order(earlier.pipe, later.pipe)
          : "Give each core a place of its own, as with DataCopyPad, or put SyncAll between the two.");
}

// Only an operator's launch knows its tensors. Parameters may share an address.
std::optional<ByteRange> GlobalChecker::tensor_at(uintptr_t pointer) const {
  std::optional<ByteRange> tensor;
  for (size_t place = 0; grid_.context != nullptr && place < grid_.parameters.size(); ++place) {
    if (grid_.parameters[place].address != pointer) continue;
    tensor = {pointer, std::max(pointer + grid_.context->bytes[place], tensor ? tensor->end : 0)};
  }
  return tensor;
}

void GlobalChecker::check_bounds(const Line& line, uintptr_t pointer, ByteRange range, bool writes) {
  const std::optional<ByteRange> tensor = tensor_at(pointer);
  if (!tensor || tensor->contains(range)) return;
  const auto message = [&] {
    return text("{} {} {} {}", line.name, writes ? "stores to" : "loads from",
                name_of(grid_.launch.pointers, pointer), describe_overrun(range, *tensor, "tensor"));
  };
  findings.add(stays_in_last_block(range, *tensor) ? Found::unconfirmed : Found::bounds, line, nullptr,
               message, kCopyBoundsAdvice);
}

void GlobalChecker::read(Core& core, Pipe pipe, uintptr_t pointer, ByteRange range) {
  Access load = access_by(core, pipe, false, core.polls);
  if (load.line->name == "DataCopy") load.surely_used = range.end - kBlockBytes;
  check_bounds(*load.line, pointer, range, false);
  if (grid_.context == nullptr) recorder_.read(load.line->load, pointer, range);
  writes_.any_in(range, [&](ByteRange part, const Access& earlier) {
    if (precedes(earlier, core, pipe)) return false;
    core.polls&& earlier.core != core.number ? join(core.clock, {{earlier.core, earlier.epoch}})
                                             : report_race(earlier, load, pointer, part.begin);
    return false;
  });
  // Another core's read is kept, as this core's own would hide it from a store that follows.
  const auto is_others = [&](ByteRange /*part*/, const Access& earlier) {
    return earlier.core != core.number && !precedes(earlier, core, pipe);
  };
  if (!reads_.any_in(range, is_others)) reads_.assign(range, load);
}

void GlobalChecker::write(Core& core, Pipe pipe, uintptr_t pointer, ByteRange range, const std::byte* old,
                          const std::byte* values) {
  const Access store = access_by(core, pipe, true, values == nullptr);
  check_bounds(*store.line, pointer, range, true);
  if (grid_.context == nullptr)
    recorder_.write(store.line->store, pointer, range, core.number, [](ByteRange) { return false; });
  const auto check = [&](ByteRange part, const Access& earlier) {
    const size_t offset = part.begin - range.begin;
    const bool commute = earlier.commutes && (store.commutes || !earlier.writes);
    if (commute || precedes(earlier, core, pipe)) return false;
    if (store.commutes || earlier.commutes || std::memcmp(old + offset, values + offset, part.size()) != 0)
      report_race(earlier, store, pointer, part.begin);
    return false;
  };
  writes_.any_in(range, check);
  reads_.any_in(range, check);
  writes_.assign(range, store);
  if (values != nullptr) unwritten_.erase(range);
  if (pipe == Pipe::scalar) check_cache_line(core, store, pointer, range.begin);
}

// Scalar stores go through a cache of each core's own, which writes back whole lines.
void GlobalChecker::check_cache_line(const Core& core, const Access& store, uintptr_t pointer,
                                     uintptr_t address) {
  const Access earlier =
      std::exchange(cache_lines_.try_emplace(address / kCacheLine, store).first->second, store);
  if (precedes(earlier, core, Pipe::scalar)) return;
  const auto message = [&] {
    return text(
        "{} on {} writes byte {} of {}, in a cache line that {} at {} writes on {}. One may undo the other.",
        store.line->name, grid_.name_of(store.core), static_cast<intptr_t>(address - pointer),
        name_of(grid_.launch.pointers, pointer), earlier.line->name, describe(earlier.line->origin),
        grid_.name_of(earlier.core));
  };
  findings.add(Found::race, *store.line, earlier.line, message,
               "Keep the cores' scalar stores 64 bytes apart, or copy them out with DataCopyPad.");
}

void GlobalChecker::note_unwritten(const Line& line, uintptr_t pointer, ByteRange range) {
  unwritten_.assign(range, {.line = &line, .pointer = pointer});
}

// Kernels copy out whole blocks. So only what stays in a tensor to the end counts, and not in the workspace.
KernelFootprint GlobalChecker::finish() && {
  unwritten_.any_in({0, UINTPTR_MAX}, [&](ByteRange part, const Stored& stored) {
    const std::optional<ByteRange> tensor = tensor_at(stored.pointer);
    const bool counts = tensor
                            ? tensor->intersects(part) && stored.pointer != grid_.parameters.end()[-2].address
                            : part.size() >= kBlockBytes || writes_.at(part.end) != nullptr;
    const auto message = [&] {
      return text("{} leaves values that nothing wrote in UB in {}, from its byte {}.", stored.line->name,
                  name_of(grid_.launch.pointers, stored.pointer),
                  static_cast<intptr_t>(part.begin - stored.pointer));
    };
    if (counts)
      findings.add(Found::uninitialized, *stored.line, nullptr, message,
                   "Fill the buffer first, as with Duplicate, or copy out only what was computed.");
    return false;
  });
  KernelFootprint footprint = std::move(recorder_).finish([](int64_t, int64_t) { return std::string(); });
  footprint.copies_blocks = true;
  footprint.findings = std::move(findings.all);
  return footprint;
}

}  // namespace foothill::ascendc
