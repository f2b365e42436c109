// The normalization kernels. A row or a unit is finished while it is in cache, so memory is read once.
#include "prim/reduce/norm_attributes.h"

#include <algorithm>
#include <cmath>

#include "cpu/kernel.h"
#include "cpu/reduce/norm_loops.h"
#include "cpu/reduce/vector_reduce.h"
#include "cpu/scratch.h"
#include "cpu/simd/functions.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

// No sum in floats runs over more elements, or more rows, than these.
constexpr int64_t kTileElements = 4096;
constexpr int64_t kRowsInBlock = 128;
// Rows are cut into parts that have parameter gradients of their own, whatever the thread count.
constexpr int64_t kMaxParts = 32;
constexpr int64_t kMinRowsInPart = 16;
constexpr int64_t kMinElementsInPart = int64_t{32} << 10;
// A larger result would leave the cache before anything reads it.
constexpr int64_t kMinStreamedBytes = int64_t{8} << 20;
// With shorter rows, the decomposition's loops across channels are faster.
constexpr int64_t kMinChannelColumns = 4;

// Calls visit(offset, tile) for tiles that cover a slab.
template <class Visit>
void for_tiles(Slab slab, const Visit& visit) {
  if (slab.rows * slab.columns <= kTileElements) return visit(0, slab);
  const int64_t step = std::max<int64_t>(kTileElements / slab.columns, 1);
  for (int64_t row = 0; row < slab.rows; row += step) {
    for (int64_t column = 0; column < slab.columns; column += kTileElements) {
      visit(row * slab.stride + column, Slab{std::min(step, slab.rows - row), slab.stride,
                                             std::min(kTileElements, slab.columns - column)});
    }
  }
}

struct Moments {
  double mean = 0;
  double variance = 0;

  float rstd(double eps) const { return static_cast<float>(1 / std::sqrt(variance + eps)); }
};

class MomentsPass {
 public:
  explicit MomentsPass(DType dtype)
      : width_(bytes_of(dtype)),
        sum_(vector_fold({prim::ReduceOp::sum, prim::OnLoad::nothing}, dtype, false)),
        sum_of_squares_(vector_fold({prim::ReduceOp::sum, prim::OnLoad::square}, dtype, false)),
        loops_(norm_loops(dtype)) {}

  // Two passes over each tile, and tiles merged as in Chan, Golub and LeVeque (1979): nothing cancels.
  Moments about_mean(const std::byte* x, Slab slab) const {
    double count = 0;
    double mean = 0;
    double squares = 0;
    for_tiles(slab, [&](int64_t offset, Slab tile) {
      const auto size = static_cast<double>(tile.rows * tile.columns);
      const auto center = static_cast<float>(fold(sum_, x + offset * width_, tile) / size);
      const Sums sums = loops_.deviations(x + offset * width_, tile, center);
      const double residue = std::isfinite(center) ? sums.plain / size : 0;
      const double gap = center + residue - mean;
      const double share = size / (count + size);
      squares += sums.weighted - sums.plain * residue + gap * gap * count * share;
      mean += gap * share;
      count += size;
    });
    return {mean, std::max(squares, 0.0) / count};
  }

  Moments about_zero(const std::byte* x, Slab slab) const {
    double squares = 0;
    for_tiles(slab, [&](int64_t offset, Slab tile) {
      squares += fold(sum_of_squares_, x + offset * width_, tile);
    });
    return {0, squares / static_cast<double>(slab.rows * slab.columns)};
  }

 private:
  static double fold(TileFold function, const std::byte* x, Slab tile) {
    float total = 0;
    function(&total, x, tile.rows, tile.stride, tile.columns);
    return total;
  }

  int64_t width_;
  TileFold sum_;
  TileFold sum_of_squares_;
  NormLoops loops_;
};

// `sums` are over the `count` elements that share the statistics.
GradTerms grad_terms(float mean, float rstd, const Sums& sums, int64_t count) {
  const double step = -rstd / static_cast<double>(count);
  return {mean, rstd, static_cast<float>(step * rstd * rstd * sums.weighted),
          static_cast<float>(step * sums.plain)};
}

enum ForwardOperand : uint8_t { kInput, kWeight, kBias, kOutput, kMean, kVariance, kRstd };
enum FixedOperand : uint8_t { kFixedMean = 3, kFixedVariance, kFixedOutput };
enum GradOperand : uint8_t { kDy, kX, kGradWeight, kSavedMean, kSavedRstd, kDx, kDweight, kDbias };

void save(const Launch& launch, int64_t index, const Moments& moments) {
  if (launch[kMean].present()) data<float>(launch[kMean])[index] = static_cast<float>(moments.mean);
  data<float>(launch[kVariance])[index] = static_cast<float>(moments.variance);
}

// Empty inputs are left to the decomposition too.
std::string_view unless_model_floats(const View& x, const View& other) {
  return kModelFloats.has(x.dtype) && other.dtype == x.dtype && x.numel() > 0 ? "" : "these operands";
}

std::byte* row_of(const View& view, int64_t group, int64_t row) {
  return data(view) + (group * view.strides[0] + row * view.strides[1]) * bytes_of(view.dtype);
}

class RowNormKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    return unless_model_floats(launch[kInput], launch[kOutput]);
  }
  bool accepts(const Launch& /*launch*/, size_t operand, const View& view) const override {
    return operand <= kOutput ? view.has_dense_rows() : view.is_dense();
  }

  void run(const Launch& launch) const override {
    const View& x = launch[kInput];
    const int64_t rows = x.shape[1];
    const Slab slab{1, 0, x.shape[2]};
    const double eps = launch.as<prim::RowNorm>().eps;
    const MomentsPass moments_pass(x.dtype);
    const auto normalize = norm_loops(x.dtype).normalize_row;
    parallel_for(x.shape[0] * rows, 2 * bytes_of(x.dtype, slab.columns), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t group = index / rows;
        const std::byte* row = row_of(x, group, index % rows);
        const Moments moments =
            launch[kMean].present() ? moments_pass.about_mean(row, slab) : moments_pass.about_zero(row, slab);
        const float rstd = data<float>(launch[kRstd])[index] = moments.rstd(eps);
        save(launch, index, moments);
        normalize(row_of(launch[kOutput], group, index % rows), row, slab.columns,
                  static_cast<float>(moments.mean), rstd,
                  data<float>(launch[kWeight]) + group * launch[kWeight].strides[0],
                  data<float>(launch[kBias]) + group * launch[kBias].strides[0]);
      }
    });
  }
};

void add_into(float* totals, const float* terms, int64_t count) {
  const std::array<const void*, 2> arguments = {totals, terms};
  block_function(Function::add, DType::f32)(totals, arguments.data(), count);
}

// Writes dx for some rows, and their sums for dgain and then dbias to `partials`.
void differentiate_rows(const Launch& launch, int64_t begin, int64_t end, float* partials) {
  const View& x = launch[kX];
  const int64_t columns = x.shape[2];
  const int64_t width = bytes_of(x.dtype);
  const NormLoops loops = norm_loops(x.dtype);
  const bool streams = x.numel() * width >= kMinStreamedBytes;
  const float* means = data<float>(launch[kSavedMean]);
  // The last row has no next one, so it sums itself again into a buffer that nothing reads.
  const Scratch<float> unread(2 * columns);
  const auto stretch = [&](int64_t row, int64_t first, Slab tile) {
    float* const into = (row < end ? partials : unread.get()) + first;
    row = std::min(row, end - 1);
    return GradRow{.dy = row_of(launch[kDy], 0, row) + first * width,
                   .x = row_of(x, 0, row) + first * width,
                   .weight = data<float>(launch[kGradWeight]) + first,
                   .columns = tile.columns,
                   .mean = means != nullptr ? means[row] : 0,
                   .rstd = data<float>(launch[kSavedRstd])[row],
                   .dweight = into,
                   .dbias = into + columns};
  };
  const auto over_tiles = [&](const auto& sum_tile) {
    Sums sums;
    for_tiles({1, 0, columns}, [&](int64_t first, Slab tile) { sums += sum_tile(first, tile); });
    return Sums{means != nullptr ? sums.plain : 0, sums.weighted};
  };
  const auto sums_of = [&](int64_t row) {
    return over_tiles(
        [&](int64_t first, Slab tile) { return loops.row_grad_sums(stretch(row, first, tile)); });
  };
  std::fill_n(partials, 2 * columns, 0.0F);
  if (!launch[kDx].present()) {
    for (int64_t row = begin; row < end; ++row) sums_of(row);
    return;
  }
  std::fill_n(unread.get(), 2 * columns, 0.0F);
  Sums sums = sums_of(begin);
  for (int64_t row = begin; row < end; ++row) {
    sums = over_tiles([&](int64_t first, Slab tile) {
      const GradRow current = stretch(row, first, tile);
      return loops.row_grad(row_of(launch[kDx], 0, row) + first * width, current,
                            grad_terms(current.mean, current.rstd, sums, columns),
                            stretch(row + 1, first, tile), streams);
    });
  }
  if (streams) finish_streaming();
}

class RowNormGradKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    return unless_model_floats(launch[kX], launch[kDy]);
  }
  bool accepts(const Launch& /*launch*/, size_t operand, const View& view) const override {
    return operand <= kX || operand == kDx ? view.has_dense_rows() : view.is_dense();
  }

  void run(const Launch& launch) const override {
    const int64_t rows = launch[kX].shape[1];
    const int64_t columns = launch[kX].shape[2];
    const int64_t step =
        std::max({ceil_div(rows, kMaxParts), kMinRowsInPart, ceil_div(kMinElementsInPart, columns)});
    const int64_t parts = ceil_div(rows, step);
    const int64_t pitch = round_up(2 * columns, 16);  // whole cache lines, so that no two threads share one
    const Scratch<float> partials(parts * pitch);
    parallel_parts(parts, [&](int64_t part) {
      const int64_t begin = part * step;
      const int64_t end = std::min(begin + step, rows);
      differentiate_rows(launch, begin, std::min(begin + kRowsInBlock, end), &partials[part * pitch]);
      for (int64_t row = begin + kRowsInBlock; row < end; row += kRowsInBlock) {
        const Scratch<float> block(pitch);
        differentiate_rows(launch, row, std::min(row + kRowsInBlock, end), block.get());
        add_into(&partials[part * pitch], block.get(), 2 * columns);
      }
    });
    for (int64_t part = 1; part < parts; ++part)
      add_into(partials.get(), &partials[part * pitch], 2 * columns);
    std::copy_n(partials.get(), columns, data<float>(launch[kDweight]));
    std::copy_n(partials.get() + columns, columns, data<float>(launch[kDbias]));
  }
};

// A dense [rows, units, channels, columns] tensor. Channels are numbered across units.
struct Units {
  explicit Units(const View& x)
      : count(x.shape[1]),
        channels(x.shape[2]),
        channel{x.shape[0], count * channels * x.shape[3], x.shape[3]},
        unit{channel.rows, channel.stride, channels * channel.columns},
        width(bytes_of(x.dtype)) {}

  int64_t elements() const { return unit.rows * unit.columns; }
  std::byte* start(const View& view, int64_t number) const {
    return data(view) + number * channel.columns * width;
  }

  int64_t count;
  int64_t channels;  // in each unit
  Slab channel;
  Slab unit;
  int64_t width;
};

std::string_view unless_long_channels(const View& x, const View& other) {
  return x.shape[3] < kMinChannelColumns ? "short rows" : unless_model_floats(x, other);
}

class ChannelNormKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    return unless_long_channels(launch[kInput], launch[kInput]);
  }

  void run(const Launch& launch) const override {
    const prim::ChannelNorm norm = launch.as<prim::ChannelNorm>();
    const View& x = launch[kInput];
    const View& y = norm.fixed_statistics ? launch[kFixedOutput] : launch[kOutput];
    const Units units(x);
    const MomentsPass moments_pass(x.dtype);
    const auto normalize = norm_loops(x.dtype).normalize_slab;
    parallel_for(units.count, 2 * units.elements() * units.width, [&](int64_t begin, int64_t end) {
      for (int64_t unit = begin; unit < end; ++unit) {
        const int64_t first = unit * units.channels;
        Moments moments;
        if (norm.fixed_statistics) {
          moments = {data<float>(launch[kFixedMean])[unit], data<float>(launch[kFixedVariance])[unit]};
        } else {
          moments = moments_pass.about_mean(units.start(x, first), units.unit);
          save(launch, unit, moments);
        }
        const float rstd = data<float>(launch[kRstd])[unit] = moments.rstd(norm.eps);
        for (int64_t channel = first; channel < first + units.channels; ++channel) {
          normalize(units.start(y, channel), units.start(x, channel), units.channel,
                    static_cast<float>(moments.mean), rstd * data<float>(launch[kWeight])[channel],
                    data<float>(launch[kBias])[channel]);
        }
      }
    });
  }
};

void differentiate_unit(const Launch& launch, const Units& units, const NormLoops& loops, int64_t unit) {
  const float mean = data<float>(launch[kSavedMean])[unit];
  const float rstd = data<float>(launch[kSavedRstd])[unit];
  const float* weights = data<float>(launch[kGradWeight]);
  const int64_t first = unit * units.channels;
  Sums total;
  for (int64_t channel = first; channel < first + units.channels; ++channel) {
    Sums sums;
    for_tiles(units.channel, [&](int64_t offset, Slab tile) {
      sums += loops.slab_grad_sums(units.start(launch[kDy], channel) + offset * units.width,
                                   units.start(launch[kX], channel) + offset * units.width, tile, mean);
    });
    data<float>(launch[kDweight])[channel] = static_cast<float>(sums.weighted * rstd);
    data<float>(launch[kDbias])[channel] = static_cast<float>(sums.plain);
    total += {sums.plain * weights[channel], sums.weighted * weights[channel]};
  }
  if (!launch[kDx].present()) return;
  const bool fixed = launch.as<prim::ChannelNormGrad>().fixed_statistics;
  GradTerms terms = grad_terms(mean, rstd, fixed ? Sums{} : total, units.elements());
  for (int64_t channel = first; channel < first + units.channels; ++channel) {
    terms.scale = rstd * weights[channel];
    const std::byte* dy = units.start(launch[kDy], channel);
    std::byte* dx = units.start(launch[kDx], channel);
    if (fixed) {
      loops.normalize_slab(dx, dy, units.channel, 0, terms.scale, 0);
    } else {
      loops.slab_grad(dx, dy, units.start(launch[kX], channel), units.channel, terms);
    }
  }
}

class ChannelNormGradKernel final : public Kernel {
  std::string_view declines(const Launch& launch) const override {
    return unless_long_channels(launch[kX], launch[kDy]);
  }

  void run(const Launch& launch) const override {
    const Units units(launch[kX]);
    const NormLoops loops = norm_loops(launch[kX].dtype);
    parallel_for(units.count, 3 * units.elements() * units.width, [&](int64_t begin, int64_t end) {
      for (int64_t unit = begin; unit < end; ++unit) differentiate_unit(launch, units, loops, unit);
    });
  }
};

const Registration<prim::RowNorm, RowNormKernel> kRowNorm;
const Registration<prim::RowNormGrad, RowNormGradKernel> kRowNormGrad;
const Registration<prim::ChannelNorm, ChannelNormKernel> kChannelNorm;
const Registration<prim::ChannelNormGrad, ChannelNormGradKernel> kChannelNormGrad;

}  // namespace
}  // namespace foothill::cpu
