#include "cpu/attention/attention_varlen.h"

#include <vector>

#include "cpu/attention/attention_keys.h"
#include "cpu/thread_pool.h"

namespace foothill::cpu {
namespace {

using prim::Attention;

constexpr int64_t kBlockQueries = 128;
constexpr int64_t kBlockHeads = 32;
constexpr int64_t kMaxStepQueries = 4;
// Blocks that read this much are worth handing out one by one.
constexpr int64_t kLargeBlockBytes = int64_t{1} << 18;

class SequenceReader {
 public:
  explicit SequenceReader(const Launch& launch)
      : launch_(launch), rule_(*launch.as<Attention>().sequences), pages_(launch[Attention::kPages]) {}

  // The queries that belong to no sequence become sequences without keys.
  std::vector<Sequence> read() const {
    const Dims& shape = launch_[prim::kQuery].shape;
    const int64_t key_room = launch_[prim::kKey].shape[2] * (pages_.present() ? pages_.shape[1] : 1);
    std::vector<Sequence> sequences;
    int64_t done = 0;
    const auto skip_to = [&](int64_t batch, int64_t query) {
      if (query > done) sequences.push_back({batch, {done, query}, {}});
    };
    for (int64_t index = 0; index < rule_.count; ++index) {
      const Sequence sequence{index, span(Attention::kQueryStarts, index, {done, shape[2]}, "queries"),
                              span(Attention::kKeyStarts, index, {0, key_room}, "keys")};
      skip_to(index, sequence.queries.begin);
      if (!sequence.queries.empty()) {
        check_extras(sequence);
        sequences.push_back(sequence);
      }
      done = sequence.queries.end;
      if (shape[0] == 1) continue;
      skip_to(index, shape[2]);
      done = 0;
    }
    if (shape[0] == 1) skip_to(0, shape[2]);
    return sequences;
  }

 private:
  // The counts are the operand after the starts.
  Range span(size_t starts, int64_t index, Range room, std::string_view what) const {
    const auto value = [&](size_t operand, int64_t otherwise) {
      const View& view = launch_[operand];
      return view.present() ? index_at(view, index * view.strides[0]) : otherwise;
    };
    const int64_t first = value(starts, 0);
    const int64_t count = value(starts + 1, room.end);
    if (first < room.begin || count < 0 || count > room.end - first) {
      index_fault("Sequence {} has {} {} from position {} on, but they must lie from {} to {}.", index, count,
                  what, first, room.begin, room.end);
    }
    return {first, first + count};
  }

  void check_extras(const Sequence& sequence) const {
    if (sequence.keys.empty()) return;
    if (pages_.present()) check_pages(sequence);
    const auto check = [&](const View& view, int axis, int64_t needed, std::string_view name) {
      if (!view.present() || view.shape[axis] >= needed || (axis == 2 && view.shape[2] == 1)) return;
      index_fault("Sequence {} needs {} along axis {} of {}, which has shape {}.", sequence.index, needed,
                  axis, name, view.shape);
    };
    const bool in_place = rule_.masks_in_place;
    for (const size_t mask : {prim::kBias, prim::kMask}) {
      check(launch_[mask], 2, in_place ? sequence.queries.end : sequence.queries.size(), "a mask");
      check(launch_[mask], 3, in_place ? sequence.keys.end : sequence.keys.size(), "a mask");
    }
    for (size_t factor = Attention::kKeyScale; factor <= Attention::kValueOffset; ++factor) {
      if (!rule_.paged_scales) check(launch_[factor], 2, sequence.keys.end, "a scale");
    }
  }

  void check_pages(const Sequence& sequence) const {
    const Dims& cache = launch_[prim::kKey].shape;
    for (int64_t at = sequence.keys.begin / cache[2]; at * cache[2] < sequence.keys.end; ++at) {
      const int64_t page = index_at(pages_, sequence.index * pages_.strides[0] + at * pages_.strides[1]);
      if (page >= 0 && page < cache[0]) continue;
      index_fault("{}[{}, {}] is {}, but the cache has blocks 0 to {}.", rule_.pages_name, sequence.index, at,
                  page, cache[0] - 1);
    }
  }

  const Launch& launch_;
  const prim::VarlenParams& rule_;
  const View& pages_;
};

class Blocks {
 public:
  explicit Blocks(const Launch& launch)
      : launch_(launch),
        attributes_(launch.as<Attention>()),
        heads_(launch[prim::kQuery].shape[1]),
        group_(heads_ / launch[prim::kKey].shape[1]) {
    const Dims& shape = launch[prim::kQuery].shape;
    if (attributes_.sequences) sequences_ = SequenceReader(launch).read();
    for (int64_t batch = 0; !attributes_.sequences && batch < shape[0]; ++batch) {
      sequences_.push_back({batch, {0, shape[2]}, {0, launch[prim::kKey].shape[2]}});
    }
    for (const Sequence& sequence : sequences_) {
      const int64_t queries = sequence.queries.size();
      const int64_t blocks = is_step(sequence) ? queries * heads_ / group_ * ceil_div(group_, kBlockHeads)
                                               : heads_ * ceil_div(queries, kBlockQueries);
      firsts_.push_back(firsts_.back() + blocks);
      bytes_ += 8.0 * static_cast<double>(heads_ * queries * shape[3]) *
                static_cast<double>(sequence.keys.size() + 1);
    }
  }

  int64_t count() const { return firsts_.back(); }
  int64_t bytes_each() const {
    return static_cast<int64_t>(std::min<double>(bytes_ / static_cast<double>(count()), kLargeBlockBytes));
  }

  void visit(int64_t block, FunctionRef<void(const AttentionHead&, Range)> attention) const {
    const auto index = std::ranges::upper_bound(firsts_, block) - firsts_.begin() - 1;
    const Sequence& sequence = sequences_[index];
    const Range queries{0, sequence.queries.size()};
    const prim::VarlenParams* rule = attributes_.sequences ? &*attributes_.sequences : nullptr;
    block -= firsts_[index];
    if (is_step(sequence)) {
      const int64_t shares = ceil_div(group_, kBlockHeads);
      const int64_t share = block / queries.size();
      attention({launch_, attributes_.rule, rule, sequence, share / shares * group_, block % queries.size()},
                Range{0, group_}.part(share % shares * kBlockHeads, kBlockHeads));
      return;
    }
    const int64_t blocks = ceil_div(queries.size(), kBlockQueries);
    // Backwards, since a causal mask leaves the last queries the most work.
    attention({launch_, attributes_.rule, rule, sequence, block / blocks},
              queries.part((blocks - 1 - block % blocks) * kBlockQueries, kBlockQueries));
  }

 private:
  // In a step of decoding, the heads that share their keys are taken together, so that those are read once.
  bool is_step(const Sequence& sequence) const {
    return sequence.queries.size() <= kMaxStepQueries && sequence.queries.size() < group_ &&
           !launch_[prim::kDropoutMask].present() && attributes_.rule.mask_rows == 1;
  }

  const Launch& launch_;
  const Attention& attributes_;
  int64_t heads_;
  int64_t group_;
  std::vector<Sequence> sequences_;
  std::vector<int64_t> firsts_{0};  // each sequence's first block, and then their number
  double bytes_ = 0;
};

}  // namespace

void for_each_block(const Launch& launch, FunctionRef<void(const AttentionHead&, Range rows)> attention) {
  const Blocks blocks(launch);
  if (blocks.bytes_each() >= kLargeBlockBytes) {
    return parallel_parts(blocks.count(), [&](int64_t block) { blocks.visit(block, attention); });
  }
  parallel_for(blocks.count(), blocks.bytes_each(), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) blocks.visit(block, attention);
  });
}

}  // namespace foothill::cpu
