// A bin's mean is separable: each region has a list of weighted rows, and one of columns, for each bin.
#include <algorithm>
#include <cmath>
#include <vector>

#include "base/scalar.h"
#include "cpu/kernel.h"
#include "cpu/thread_pool.h"
#include "prim/conv/boxes.h"
#include "prim/conv/resample.h"

namespace foothill::cpu {
namespace {

using prim::RoiPool;
using prim::Taps;

// Samples more than one cell outside the image count as zeros, and are never visited.
void add_samples(Taps& taps, double start, double length, int64_t samples) {
  const double count = samples > 0 ? static_cast<double>(samples) : std::ceil(length);
  const double step = length / count;
  const auto size = static_cast<double>(taps.inputs());
  const double skipped = samples > 0 ? 0 : std::max(0.0, std::floor((-1 - start) / step - 0.5));
  const int64_t visits = samples > 0 ? samples : 2 * (taps.inputs() + 3);
  for (int64_t visit = 0; visit < visits; ++visit) {
    const double sample = skipped + static_cast<double>(visit);
    if (!(sample < count)) break;
    const double place = start + (sample + 0.5) * step;
    if (!(place >= -1 && place <= size)) continue;
    const double cell = std::floor(place);
    taps.add(static_cast<int64_t>(cell), (1 - (place - cell)) / count);
    taps.add(static_cast<int64_t>(cell) + 1, (place - cell) / count);
  }
}

void add_cells(Taps& taps, double start, double end) {
  const auto inside = [&](double place) {
    return std::clamp<int64_t>(saturated_int64(place), 0, taps.inputs());
  };
  const int64_t first = inside(std::floor(start));
  const int64_t last = inside(std::ceil(end));
  for (int64_t cell = first; cell < last; ++cell) taps.add(cell, 1 / static_cast<double>(last - first));
}

Taps taps_for(const RoiPool& pool, double start, double length, int64_t bins, int64_t size) {
  Taps taps(size);
  const auto edge = [&](int64_t bin) {
    return start + length * static_cast<double>(bin) / static_cast<double>(bins);
  };
  for (int64_t bin = 0; bin < bins; ++bin) {
    if (pool.method == RoiPool::Method::position_sensitive) {
      add_cells(taps, edge(bin), edge(bin + 1));
    } else if (size > 0) {
      add_samples(taps, edge(bin), length / static_cast<double>(bins), pool.samples);
    }
    taps.finish_output();
  }
  return taps;
}

bool reads_any(const Taps& taps) {
  for (int64_t bin = 0; bin < taps.outputs(); ++bin) {
    if (!taps[bin].empty()) return true;
  }
  return false;
}

template <class T>
class Pooling {
 public:
  explicit Pooling(const Launch& launch)
      : pool_(launch.as<RoiPool>()),
        numbers_(data<int64_t>(launch[0]), data<int64_t>(launch[0]) + launch[0].numel()),
        images_(launch[pool_.transposed ? 3 : 2]),
        bins_(launch[pool_.transposed ? 2 : 3]) {
    for (int64_t region = 0; region < bins_.shape[0]; ++region) {
      const double* box = data<double>(launch[1]) + 4 * region;
      columns_.push_back(taps_for(pool_, box[0], box[2], bins_.shape[3], images_.shape[3]));
      rows_.push_back(taps_for(pool_, box[1], box[3], bins_.shape[2], images_.shape[2]));
      if (!has_image(region) && reads_any(columns_.back()) && reads_any(rows_.back())) {
        index_fault("Region {} of rois lies in image {}, but there are only {}.", region, numbers_[region],
                    images_.shape[0]);
      }
    }
  }

  // A channel of bins touches planes that no other does, so sums keep their order on any threads.
  void run() const {
    if (pool_.transposed) std::fill_n(data<T>(images_), images_.numel(), T{0});
    if (bins_.numel() == 0) return;
    parallel_for(bins_.shape[1], bins_.numel() / bins_.shape[1] * kBinCost, [&](int64_t begin, int64_t end) {
      for (int64_t channel = begin; channel < end; ++channel) {
        for (int64_t region = 0; region < bins_.shape[0]; ++region) visit_bins(region, channel);
      }
    });
  }

 private:
  static constexpr int64_t kBinCost = 64;

  // A region that covers no cell needs none (op-plugin:test/test_base_ops/test_ps_roi_pooling.py).
  bool has_image(int64_t region) const {
    return numbers_[region] >= 0 && numbers_[region] < images_.shape[0];
  }

  void visit_bins(int64_t region, int64_t channel) const {
    const int64_t count = bins_.shape[2] * bins_.shape[3];
    const bool by_position = pool_.method == RoiPool::Method::position_sensitive;
    T* bins = data<T>(bins_) + (region * bins_.shape[1] + channel) * count;
    const int64_t image = has_image(region) ? numbers_[region] : 0;
    for (int64_t bin = 0; bin < count; ++bin) {
      const int64_t plane = image * images_.shape[1] + (by_position ? channel * count + bin : channel);
      visit_cells(bins[bin], data<T>(images_) + plane * images_.shape[2] * images_.shape[3],
                  rows_[region][bin / bins_.shape[3]], columns_[region][bin % bins_.shape[3]]);
    }
  }

  void visit_cells(T& bin, T* plane, std::span<const Taps::Tap> rows,
                   std::span<const Taps::Tap> columns) const {
    double total = 0;
    for (const Taps::Tap& row : rows) {
      for (const Taps::Tap& column : columns) {
        T& cell = plane[row.source * images_.shape[3] + column.source];
        if (pool_.transposed) {
          cell += static_cast<T>(row.weight * column.weight * bin);
        } else {
          total += row.weight * column.weight * cell;
        }
      }
    }
    if (!pool_.transposed) bin = static_cast<T>(total);
  }

  const RoiPool& pool_;
  std::vector<int64_t> numbers_;  // a copy, which stays as it was checked
  const View& images_;
  const View& bins_;
  std::vector<Taps> rows_;
  std::vector<Taps> columns_;
};

class RoiPoolKernel final : public Kernel {
  bool may_fault(const Launch& /*launch*/) const override { return true; }

  void run(const Launch& launch) const override {
    if (launch[2].dtype == DType::f64) return Pooling<double>(launch).run();
    Pooling<float>(launch).run();
  }
};

const Registration<RoiPool, RoiPoolKernel> kPoolRegions;

}  // namespace
}  // namespace foothill::cpu
