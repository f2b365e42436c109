// Loads and stores of global memory. Operand 0 is always there, and its base is the pointer that the access
// goes through.
#include <cstring>

#include "kernel/triton/program.h"

namespace foothill::kernel::triton {
namespace {

// Calls `visit` with the element offset of each index tuple of the first `rank` axes, in each view.
template <class Visit, class... Views>
void for_each_index(const Dims& shape, int rank, const Visit& visit, const Views&... views) {
  if (shape.product() == 0) return;
  Dims index = Dims::filled(rank, 0);
  for (int64_t left = shape.first(rank).product(); left > 0; --left) {
    const auto offset_in = [&](const View& view) {
      // A kernel's offsets may be anything, so they wrap.
      uint64_t offset = view.offset;
      for (int axis = 0; axis < rank; ++axis)
        offset += index[axis] * static_cast<uint64_t>(view.strides[axis]);
      return offset;
    };
    visit(offset_in(views)...);
    for (int axis = rank - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

uintptr_t pointer_of(const View& view) { return reinterpret_cast<uintptr_t>(view.base); }

// As View::extent, but a span that overflows comes back reversed, which no allocation contains.
ByteRange extent_of(const View& view) {
  const int64_t width = bytes_of(view.dtype);
  __int128 low = view.offset;
  __int128 high = view.offset;
  for (int axis = 0; axis < view.rank(); ++axis)
    (view.strides[axis] < 0 ? low : high) += static_cast<__int128>(view.shape[axis] - 1) * view.strides[axis];
  const uintptr_t begin = pointer_of(view) + static_cast<uint64_t>(low) * width;
  return {begin, high - low > kMaxElements ? 0 : begin + static_cast<uint64_t>(high - low + 1) * width};
}

class Accessor {
 public:
  explicit Accessor(const CallSpec& spec)
      : site_(std::make_shared<AccessSite>(spec.origin(), spec.flag("writes"), spec.flag("atomic"),
                                           spec.flag("speculative"))),
        width_(bytes_of(spec.dtype(0))),
        polls_(spec.flag("polls")) {}

  // Moves `count` adjacent elements between global memory and `local`.
  void move(Program& program, uintptr_t pointer, uint64_t offset, std::byte* local, int64_t count = 1) const {
    const ByteRange run{pointer + offset * width_, pointer + (offset + count) * width_};
    if (site_->is_speculative && !program.memory.reaches(pointer, run)) {
      std::memset(local, 0, run.size());
      return;
    }
    auto* const global = reinterpret_cast<std::byte*>(run.begin + program.memory.shift(*site_, pointer, run));
    if (program.recorder != nullptr && !site_->is_speculative) record(program, pointer, run, global, local);
    site_->writes ? copy(global, local, run.size()) : copy(local, global, run.size());
  }

  void move_tile(Program& program, const View& global, const View& local) const {
    if (global.numel() == 0) return;
    const bool in_lanes =
        site_->is_speculative && !program.memory.reaches(pointer_of(global), extent_of(global));
    if (!in_lanes) {
      View host = global;
      host.base += program.memory.shift(*site_, pointer_of(global), extent_of(global));
      if (program.recorder == nullptr || (!site_->writes && program.recorder->has_read(*site_, global)))
        return site_->writes ? program.math.copy(host, local) : program.math.copy(local, host);
    }
    const bool by_rows = !in_lanes && global.rank() > 0 && global.has_dense_rows() && local.has_dense_rows();
    const auto move_run = [&](uint64_t from, uint64_t to) {
      move(program, pointer_of(global), from, local.base + to * width_, by_rows ? global.shape.back() : 1);
    };
    for_each_index(global.shape, global.rank() - (by_rows ? 1 : 0), move_run, global, local);
  }

  // The host's address of a tile that the kernel may compute on without a copy, or else 0.
  uintptr_t locate(Program& program, const View& global, int64_t count) const {
    if (program.scheduler != nullptr || global.numel() != count || !global.is_dense()) return 0;
    const ByteRange range = extent_of(global);
    if (!program.memory.reaches(pointer_of(global), range)) return 0;
    auto& lent = program.lent;
    if (site_->writes) {
      if (std::ranges::any_of(lent, [&](const Loan& loan) { return loan.range.intersects(range); })) return 0;
    } else if (const auto known = std::ranges::find(lent, site_.get(), &Loan::site); known != lent.end()) {
      known->range = {std::min(known->range.begin, range.begin), std::max(known->range.end, range.end)};
    } else {
      lent.push_back({.site = site_.get(), .range = range});
    }
    return range.begin + program.memory.shift(*site_, pointer_of(global), range);
  }

  // Before a load in a loop that may be waiting for another program. An atomic's load and store stay
  // together.
  void poll(Program& program, const View& global) const {
    if (!polls_ || global.numel() == 0) return;
    size_t hash = global.offset;
    const intptr_t shift = program.memory.shift(*site_, pointer_of(global), extent_of(global));
    const auto add = [&](uint64_t offset) {
      const std::string_view bytes(
          reinterpret_cast<const char*>(pointer_of(global) + offset * width_ + shift), width_);
      hash = hash * 31 + std::hash<std::string_view>()(bytes);
    };
    for_each_index(global.shape, global.rank(), add, global);
    std::exchange(program.last_polled[site_.get()], hash) == hash ? program.scheduler->yield(site_->origin)
                                                                  : program.scheduler->note_progress();
  }

  int64_t width() const { return width_; }
  bool polls() const { return polls_; }
  bool writes() const { return site_->writes; }

 private:
  static void copy(std::byte* to, const std::byte* from, size_t bytes) {
    switch (bytes) {
      case 2: return static_cast<void>(std::memcpy(to, from, 2));
      case 4: return static_cast<void>(std::memcpy(to, from, 4));
      case 8: return static_cast<void>(std::memcpy(to, from, 8));
      default: std::memcpy(to, from, bytes);
    }
  }

  void record(Program& program, uintptr_t pointer, ByteRange run, const std::byte* global,
              const std::byte* local) const {
    if (!site_->writes) return program.recorder->read(*site_, pointer, run);
    program.recorder->write(*site_, pointer, run, program.index, [&](ByteRange part) {
      return std::memcmp(global + (part.begin - run.begin), local + (part.begin - run.begin), part.size()) !=
             0;
    });
  }

  std::shared_ptr<const AccessSite> site_;
  int64_t width_;
  bool polls_;
};

// global, local
RuntimeCall tile_call(const CallSpec& spec) {
  return
      [accessor = Accessor(spec), global = spec[0], local = spec[1]](Program& program, const int64_t* words) {
        const View tile = global.view(words);
        accessor.poll(program, tile);
        accessor.move_tile(program, tile, local.view(words));
        return 0;
      };
}

// global, local, mask
RuntimeCall masked_call(const CallSpec& spec) {
  return [accessor = Accessor(spec), global = spec[0], local = spec[1], mask = spec[2]](
             Program& program, const int64_t* words) {
    const View tile = global.view(words);
    const View values = local.view(words);
    const View wanted = mask.view(words);
    const auto move = [&](uint64_t from, uint64_t to, uint64_t lane) {
      if ((wanted.base[lane] & std::byte{1}) == std::byte{0}) return;
      accessor.move(program, pointer_of(tile), from, values.base + to * accessor.width());
    };
    for_each_index(tile.shape, tile.rank(), move, tile, values, wanted);
    return 0;
  };
}

// global, local, mask, offsets. The last three are dense.
RuntimeCall indexed_call(const CallSpec& spec) {
  return [accessor = Accessor(spec), global = spec[0], local = spec[1], mask = spec[2], offsets = spec[3]](
             Program& program, const int64_t* words) {
    const View base = global.view(words);
    const auto* const places = reinterpret_cast<const uint64_t*>(offsets.data(words));
    const std::byte* const wanted = mask.data(words);
    std::byte* const values = local.data(words);
    for (int64_t lane = 0, count = local.view(words).numel(); lane < count; ++lane) {
      if ((wanted[lane] & std::byte{1}) == std::byte{0}) continue;
      accessor.move(program, pointer_of(base), base.offset + places[lane], values + lane * accessor.width());
    }
    return 0;
  };
}

// global, an index for each of its axes, and the bits to store. It returns the bits that it loads.
RuntimeCall scalar_call(const CallSpec& spec) {
  return [accessor = Accessor(spec), global = spec[0]](Program& program, const int64_t* words) {
    const auto* const strides = reinterpret_cast<const uint64_t*>(words + 2 + global.rank);
    const uint64_t* const indices = strides + global.rank;
    uint64_t offset = words[1];
    for (int axis = 0; axis < global.rank; ++axis) offset += indices[axis] * strides[axis];
    if (accessor.polls()) {
      accessor.poll(program, {.base = reinterpret_cast<std::byte*>(words[0]),
                              .offset = static_cast<int64_t>(offset),
                              .dtype = global.dtype});
    }
    uint64_t bits = accessor.writes() ? indices[global.rank] : 0;
    accessor.move(program, words[0], offset, reinterpret_cast<std::byte*>(&bits));
    return static_cast<int64_t>(bits);
  };
}

}  // namespace

RuntimeCall memory_call(const CallSpec& spec) {
  if (spec.name() == "move") return tile_call(spec);
  if (spec.name() == "move_masked") return masked_call(spec);
  if (spec.name() == "move_indexed") return indexed_call(spec);
  if (spec.name() == "locate") {
    return [accessor = Accessor(spec), global = spec[0], count = spec.number("count")](Program& program,
                                                                                       const int64_t* words) {
      return accessor.locate(program, global.view(words), count);
    };
  }
  if (spec.name() == "address") return [](Program& /*program*/, const int64_t* words) { return words[0]; };
  if (spec.name() == "overlaps_itself") {
    return [tile = spec[0]](Program& /*program*/, const int64_t* words) {
      const View view = tile.view(words);
      return view.numel() > 0 && extent_of(view).end != 0 && view.overlaps_itself();
    };
  }
  return spec.name() == "move_scalar" ? scalar_call(spec) : nullptr;
}

}  // namespace foothill::kernel::triton
