// Runs a Map: cuts its operands into tiles, and runs the interpreter on each.
#include "cpu/elementwise/map.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "cpu/copy/tile_copy.h"
#include "cpu/elementwise/map_interpreter.h"
#include "cpu/kernel.h"
#include "cpu/memory.h"
#include "cpu/thread_pool.h"
#include "device/zero_fill.h"

namespace foothill::cpu {
namespace {

using Kind = Instruction::Kind;

// All registers must fit in the L1 cache, so a longer program gets registers of half this size.
constexpr int64_t kRegisterBytes = 4096;
constexpr size_t kShortProgram = 12;
// Bytes of one run of a transposed output. Shorter runs waste the memory's bandwidth.
constexpr int64_t kTransposedRunBytes = 256;
constexpr int64_t kLinesAhead = 2;
// With shorter rows, the interpreter's overhead per row outweighs the gain from transposing the output.
constexpr int64_t kShortestLine = 64;

// A piece of a few operands stays in the second-level cache. Every register's length divides it.
constexpr int64_t kChainedElements = int64_t{16} << 10;

int64_t widest_in(const Launch& launch) {
  int64_t widest = 1;
  for (const Instruction& instruction : launch.as<Map>().program) {
    widest = std::max(widest, bytes_of(instruction.value_type()));
  }
  for (const Operand& operand : launch.operands) widest = std::max(widest, bytes_of(operand.view.dtype));
  return widest;
}

TileIterator iterator_for(const Launch& launch, int64_t widest) {
  const size_t count = launch.operands.size();
  const Scratch<const View*> views(count);
  for (size_t index = 0; index < count; ++index) views[index] = &launch[index];
  // A fill only stores, whatever the type in which its value was made.
  const int64_t length = kRegisterBytes / (count == 1 ? bytes_of(launch[0].dtype) : widest) /
                         (launch.as<Map>().program.size() <= kShortProgram ? 1 : 2);
  const LargeTile transposed{.rows = length,
                             .columns = kTransposedRunBytes / bytes_of(launch[count - 1].dtype),
                             .least_rows = kShortestLine};
  TileIterator iterator({views.get(), count}, length, transposed);
  iterator.use_layers(length);
  return iterator;
}

// The tiling and the compiled program.
struct PreparedMap final : PreparedKernel {
  explicit PreparedMap(const Launch& launch)
      : widest(widest_in(launch)),
        iterator(iterator_for(launch, widest)),
        program(launch.as<Map>(), iterator) {}

  void run(const Launch& launch) const override;

  int64_t widest;
  TileIterator iterator;
  Program program;
};

// A prepared Map with the addresses of one run.
struct Job {
  Job(const Launch& launch, const PreparedMap& map)
      : launch(launch), widest(map.widest), iterator(map.iterator), program(map.program) {}

  const Launch& launch;
  int64_t widest;
  const TileIterator& iterator;
  const Program& program;

  int64_t output_bytes() const { return launch[operands() - 1].numel() * width(operands() - 1); }
  size_t operands() const { return launch.operands.size(); }
  int64_t width(size_t operand) const { return bytes_of(launch[operand].dtype); }
  bool is_stored(size_t operand) const { return launch.operands[operand].access != Access::read; }
  std::byte* address(size_t operand, const TileIterator::Cursor& tile) const {
    return launch[operand].base + tile.offset(operand) * width(operand);
  }
  // An output that is also read is in the cache already.
  bool is_also_read(size_t output) const {
    return std::ranges::any_of(launch.operands, [&](const Operand& other) {
      return other.access == Access::read && same_elements(other.view, launch[output]);
    });
  }
};

// The interpreter runs once for each tile. `written` is how many bytes are stored before any is read again.
void run_tiles(const Job& job, int64_t begin, int64_t end, int64_t written) {
  const size_t last = job.operands() - 1;
  StreamingWriter writer(written);
  TileIterator::Cursor tile(job.iterator, begin);
  const Scratch<Place> places(job.operands());
  const Scratch<int64_t> widths(job.operands());
  for (size_t operand = 0; operand <= last; ++operand) {
    widths[operand] = job.width(operand);
    places[operand] = {.address = job.address(operand, tile),
                       .strides = job.iterator.strides(operand),
                       .ahead = end - begin > 1 ? job.iterator.largest_tile() * widths[operand] : 0,
                       .layer_stride = job.iterator.layer_stride(operand)};
  }
  if (writer.streams() && !job.is_also_read(last)) places[last].stream = &writer;
  MapInterpreter interpreter(job.program, places.get(), job.iterator.largest_tile(), job.widest);
  for (int64_t index = begin; index < end; ++index, tile.advance()) {
    for (size_t operand = 0; operand <= last; ++operand) {
      places[operand].address = job.launch[operand].base + tile.offset(operand) * widths[operand];
    }
    interpreter.run({tile.layers(), tile.rows(), tile.columns()});
  }
}

// For inputs that are transposed relative to the output. The interpreter runs down the columns of a large
// tile, where those inputs are contiguous. Operands that are contiguous along the rows go through a
// transposing buffer.
class TransposedTiles {
 public:
  explicit TransposedTiles(const Job& job)
      : job_(job),
        first_(job.iterator, 0),
        pitch_(round_up(first_.rows() * job.widest, kCacheLine) + kCacheLine),
        buffers_(job.operands() * first_.columns() * pitch_),
        places_(job.operands()),
        column_bytes_(job.operands()),
        writer_(job.output_bytes()) {}

  void run(int64_t begin, int64_t end) {
    TileIterator::Cursor tile(job_.iterator, begin);
    load(tile);
    MapInterpreter interpreter(job_.program, places_.get(), first_.rows(), job_.widest);
    for (int64_t index = begin; index < end; ++index, tile.advance()) {
      if (index != begin) load(tile);
      for (int64_t column = 0; column < tile.columns(); ++column) {
        interpreter.run({1, 1, tile.rows()});
        for (size_t at = 0; at < job_.operands(); ++at) places_[at].address += column_bytes_[at];
      }
      store(tile);
    }
  }

 private:
  bool is_buffered(size_t operand) const { return std::abs(job_.iterator.strides(operand).row) > 1; }
  std::byte* buffer(size_t operand) const { return buffers_.get() + operand * first_.columns() * pitch_; }
  // An odd number of cache lines, so that a buffer's columns spread over the cache's sets.
  int64_t column_length(size_t operand) const {
    const int64_t width = job_.width(operand);
    return (ceil_div(first_.rows() * width, kCacheLine) | 1) * kCacheLine / width;
  }

  void load(const TileIterator::Cursor& tile) {
    for (size_t operand = 0; operand < job_.operands(); ++operand) {
      const auto [row, column] = job_.iterator.strides(operand);
      const int64_t width = job_.width(operand);
      if (!is_buffered(operand)) {
        column_bytes_[operand] = column * width;
        places_[operand] = {job_.address(operand, tile), {0, row}, kLinesAhead * column * width};
        continue;
      }
      column_bytes_[operand] = column_length(operand) * width;
      places_[operand] = {buffer(operand), {0, 1}};
      if (job_.is_stored(operand)) continue;
      move_tile(buffer(operand), {column_length(operand), 1}, job_.address(operand, tile), {column, row},
                tile.columns(), tile.rows(), width);
    }
  }

  void store(const TileIterator::Cursor& tile) {
    for (size_t operand = 0; operand < job_.operands(); ++operand) {
      if (!job_.is_stored(operand) || !is_buffered(operand)) continue;
      writer_.move(job_.address(operand, tile), job_.iterator.strides(operand), buffer(operand),
                   {1, column_length(operand)}, tile.rows(), tile.columns(), job_.width(operand));
    }
  }

  const Job& job_;
  const TileIterator::Cursor first_;  // no tile is larger
  int64_t pitch_;
  Scratch<std::byte> buffers_;
  Scratch<Place> places_;
  Scratch<int64_t> column_bytes_;
  StreamingWriter writer_;
};

void PreparedMap::run(const Launch& launch) const {
  const Job job(launch, *this);
  const auto run_range = [&](int64_t begin, int64_t end) {
    iterator.has_large_tiles() ? TransposedTiles(job).run(begin, end)
                               : run_tiles(job, begin, end, job.output_bytes());
  };
  // A fill's output may overlap itself, and two threads must not write one element.
  if (iterator.tile_count() > 1 && launch.operands.back().view.overlaps_itself()) {
    return run_range(0, iterator.tile_count());
  }
  parallel_for(iterator.tile_count(), iterator.largest_tile() * job.widest * launch.as<Map>().program.size(),
               run_range);
}

class ZeroFill final : public PreparedKernel {
  void run(const Launch& launch) const override {
    const ByteRange range = launch[0].extent();
    set_bytes(reinterpret_cast<std::byte*>(range.begin), 0, range.size());
  }
};

class MapKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    const Map& map = launch.as<Map>();
    for (const Instruction& instruction : map.program) {
      const DType dtype = instruction.dtype;
      if (dtype != compute_type(dtype) && converter(dtype, compute_type(dtype)) == nullptr) {
        return "arithmetic on this dtype";
      }
      if (instruction.kind == Kind::apply &&
          block_function(instruction.function, argument_type(map, instruction)) == nullptr) {
        return "this function of this dtype";
      }
    }
    return {};
  }

  bool accepts(const Launch& /*launch*/, size_t /*operand*/, const View& /*view*/) const override {
    return true;
  }

  void run(const Launch& launch) const override { prepare(launch)->run(launch); }

  Prepared prepare(const Launch& launch) const override {
    if (is_large_zero_fill(launch)) return std::make_shared<ZeroFill>();
    return std::make_shared<PreparedMap>(launch);
  }
};

const Registration<Map, MapKernel> kMap;

}  // namespace

void run_chain(std::span<const Launch* const> chain) {
  const int64_t pieces = ceil_div(chain.front()->operands.back().view.numel(), kChainedElements);
  if (chain.size() == 1 || pieces == 1) {
    for (const Launch* launch : chain) launch->choice.kernel->run(*launch);
    return;
  }
  std::vector<Job> jobs;
  for (const Launch* launch : chain) {
    jobs.emplace_back(*launch, static_cast<const PreparedMap&>(*launch->choice.kernel));
  }
  parallel_for(pieces, kChainedElements * std::ssize(chain), [&](int64_t begin, int64_t end) {
    for (int64_t piece = begin; piece < end; ++piece) {
      for (const Job& job : jobs) {
        const int64_t tiles = kChainedElements / job.iterator.largest_tile();
        run_tiles(job, piece * tiles, std::min((piece + 1) * tiles, job.iterator.tile_count()),
                  kChainedElements * job.widest);
      }
    }
  });
}

}  // namespace foothill::cpu
