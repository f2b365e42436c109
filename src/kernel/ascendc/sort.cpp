// Sorting, merging and TopK. Equal scores keep their order, and NaN counts as the largest.
#include <cmath>
#include <numeric>

#include "base/scalar.h"
#include "kernel/ascendc/elements.h"

namespace foothill::ascendc::inline v1 {
namespace {

constexpr int64_t kRecordBytes = 8;
constexpr int64_t kIndexBytes = 4;

bool is_larger(float a, float b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

// The places of a run of scores, in their sorted order.
std::vector<int32_t> sorted_places(Core& core, const Local& scores, int64_t first, int64_t count,
                                   bool largest_first) {
  core.address(scores, first * width_of(scores), count * width_of(scores));
  const Scratch<float> values(count);
  read_floats(core, scores, first, values.get(), count);
  core.has_read_unwritten();
  std::vector<int32_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, [&](int32_t a, int32_t b) {
    return largest_first ? is_larger(values[a], values[b]) : is_larger(values[b], values[a]);
  });
  return places;
}

void expect_scores(const Core& core, const Local& scores, std::initializer_list<const Local*> others) {
  core.expect(scores, kVectorFloats);
  core.expect_aligned(scores);
  for (const Local* tensor : others) core.expect_aligned(*tensor);
}

// Gives the count of records taken from each list.
std::array<uint16_t, 4> merge_once(Core& core, const Local& to, const Local (&lists)[4],
                                   const std::array<uint16_t, 4>& lengths, int64_t start, bool stops) {
  std::array<uint16_t, 4> taken{};
  std::array<float, 4> heads{};
  const auto offset_in = [&](int list) { return start + taken[list] * kRecordBytes; };
  const auto advance = [&](int list) {
    if (taken[list] < lengths[list])
      read_floats(core, lists[list], offset_in(list) / width_of(to), &heads[list], 1);
    core.has_read_unwritten();
  };
  for (int list = 0; list < 4; ++list) advance(list);
  const int total = std::accumulate(lengths.begin(), lengths.end(), 0);
  Staging merged(core, total * kRecordBytes);
  for (int done = 0; done < total; ++done) {
    int best = -1;
    for (int list = 0; list < 4; ++list) {
      if (taken[list] < lengths[list] && (best < 0 || is_larger(heads[list], heads[best]))) best = list;
    }
    merged.take(lists[best], offset_in(best), kRecordBytes);
    if (++taken[best] == lengths[best] && stops) break;
    advance(best);
  }
  merged.put(to, start);
  return taken;
}

}  // namespace

void sort_groups(const Call& call, const Local& records, const Local& scores, const Local& indices,
                 int64_t group, int64_t groups) {
  Core::enter(call, group == 32 ? Issue::vector : Issue::library, [&](Core& core) {
    expect_scores(core, scores, {&records, &indices});
    core.address(records, 0, group * groups * kRecordBytes);
    const int64_t width = width_of(scores);
    Staging sorted(core, group * groups * kRecordBytes);
    for (int64_t first = 0; first < group * groups; first += group) {
      for (const int32_t place : sorted_places(core, scores, first, group, true)) {
        sorted.take(scores, (first + place) * width, width);
        sorted.repeat(width, kIndexBytes / width - 1);
        sorted.take(indices, (first + place) * kIndexBytes, kIndexBytes);
      }
    }
    sorted.put(records, 0);
  });
}

void merge(const Call& call, const Local& to, const Local (&lists)[4], const uint16_t (&lengths)[4],
           int valid, bool stops_when_exhausted, int repeats) {
  Core::enter(call, Issue::vector, [&](Core& core) {
    expect_scores(core, to, {});
    std::array<uint16_t, 4> used{};
    for (int list = 0; list < 4; ++list) used[list] = (valid >> list & 1) != 0 ? lengths[list] : 0;
    const int64_t step = std::accumulate(used.begin(), used.end(), 0) * kRecordBytes;
    for (int repeat = 0; repeat < repeats; ++repeat)
      core.state.merged = merge_once(core, to, lists, used, repeat * step, stops_when_exhausted);
  });
}

const uint16_t* merged_lengths() {
  Core& core = Core::expect_running({.name = "GetMrgSortResult"});
  if (core.checker) core.checker->order.connect(Pipe::vector, Pipe::scalar);
  return core.state.merged.data();
}

void extract(const Call& call, const Local& scores, const Local& indices, const Local& records,
             int64_t count) {
  Core::enter(call, Issue::library, [&](Core& core) {
    expect_scores(core, scores, {&indices, &records});
    core.address(records, 0, count * kRecordBytes);
    Staging values(core, count * kIndexBytes);
    Staging places(core, count * kIndexBytes);
    for (int64_t record = 0; record < count; ++record) {
      values.take(records, record * kRecordBytes, width_of(scores));
      places.take(records, record * kRecordBytes + kIndexBytes, kIndexBytes);
    }
    values.put(scores, 0);
    places.put(indices, 0);
  });
}

// Each row of results is padded to whole blocks. All rows share the given indices.
void top_k(const Call& call, const Local& values, const Local& indices, const Matrix& from,
           const Local* from_indices, int k, bool largest) {
  Core::enter(call, Issue::library_awaited, [&](Core& core) {
    expect_scores(core, from.tensor, {&values, &indices});
    core.require(k >= 1 && k <= from.columns, "Its k is {}, but must be from 1 to {}.", k, from.columns);
    const int64_t width = width_of(values);
    for (int64_t row = 0; row < from.rows; ++row) {
      const std::vector<int32_t> places =
          sorted_places(core, from.tensor, row * from.pitch, from.columns, largest);
      Staging chosen(core, k * kIndexBytes);
      for (int rank = 0; rank < k; ++rank)
        chosen.take(from.tensor, (row * from.pitch + places[rank]) * width, width);
      chosen.put(values, row * round_up(k * width, kBlockBytes));
      const int64_t offset = row * round_up(k * kIndexBytes, kBlockBytes);
      if (from_indices == nullptr) {
        std::memcpy(core.write(indices, offset, k * kIndexBytes), places.data(), k * kIndexBytes);
        continue;
      }
      for (int rank = 0; rank < k; ++rank)
        chosen.take(*from_indices, places[rank] * kIndexBytes, kIndexBytes);
      chosen.put(indices, offset);
    }
  });
}

}  // namespace foothill::ascendc::inline v1
