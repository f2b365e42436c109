#include "prim/attention/per_sequence.h"

#include "plan/plan.h"
#include "prim/elementwise.h"
#include "prim/index/index.h"
#include "prim/iota.h"
#include "prim/join.h"

namespace foothill::prim {
namespace {

constexpr IndexRule kSkipping{.skipped = kNoIndex};

// One sequence's range of an axis of `room` tokens.
struct Share {
  Share(Plan& plan, const Tensor& starts, const Tensor& counts, int64_t sequence, int64_t room)
      : count(counts.present() ? counts.select(0, sequence) : plan.full({}, room, DType::i64)),
        positions(iota(plan, room)),
        own(starts.present() ? positions - starts.select(0, sequence) : positions),
        inside(greater_equal(own, 0) & less(own, count)) {
    check_index(starts.present() ? starts.select(0, sequence) + count : count, room + 1,
                {"A sequence's end"});
  }

  Tensor taken(const Tensor& places) const { return where(inside, places, kNoIndex); }

  Tensor count;
  Tensor positions;
  Tensor own;  // counted from the sequence's first token
  Tensor inside;
};

// The sequence's batch of an operand, at `places` along an axis that does not broadcast.
Tensor picked(const Tensor& x, int64_t sequence, int axis, const Tensor& places) {
  const Tensor own = x.size(0) == 1 ? x : x.narrow(0, sequence, 1);
  return own.size(axis) == 1 ? own : gather(own, axis, along(places, axis, 4), kSkipping);
}

class Turn {
 public:
  Turn(const AttentionInputs& in, const Sequences& all, int64_t index)
      : in_(in),
        all_(all),
        index_(index),
        queries_(in.query.plan(), all.query_starts, all.query_counts, index, in.query.size(2)),
        keys_(in.query.plan(), all.key_starts, all.key_counts, index,
              in.key.size(2) * (all.pages.present() ? all.pages.size(1) : 1)) {}

  // Leaves the results of other queries as they are.
  void write(const AttentionResults& results) const {
    Plan& plan = in_.query.plan();
    const auto own = [&](const Tensor& x) { return x.size(0) == 1 ? x : x.narrow(0, index_, 1); };
    const auto room = [&](const Tensor& x) { return plan.empty(own(x).shape(), DType::f32); };
    const AttentionResults found{room(results.out), room(results.max), room(results.sum)};
    Tensor key = values_of(in_.key, all_.key);
    if (all_.key_rope.present()) key = joined({key, values_of(all_.key_rope, {})}, 3);
    attention({.query = own(in_.query),
               .key = key,
               .value = values_of(in_.value, all_.value),
               .bias = over_scores(in_.bias),
               .mask = mask(),
               .sink = in_.sink,
               .rule = {.scale = in_.rule.scale, .bias_scale = in_.rule.bias_scale}},
              found);
    for (const auto part : {&AttentionResults::out, &AttentionResults::max, &AttentionResults::sum}) {
      plan.write(own(results.*part), where(queries_.inside.unsqueeze(1), found.*part, own(results.*part)));
    }
  }

 private:
  // [1, G, room, D], with zeros outside the sequence.
  Tensor tokens_of(const Tensor& x, bool paged) const {
    if (!paged) return picked(x, index_, 2, keys_.taken(keys_.positions));
    const int64_t length = in_.key.size(2);
    const Tensor page =
        gather(all_.pages.select(0, index_), 0, map(Function::floor_div, keys_.positions, length));
    check_index(where(keys_.inside, page, 0), in_.key.size(0), {all_.rule.pages_name});
    const Tensor slots = keys_.taken(page * length + map(Function::remainder, keys_.positions, length));
    const Tensor by_slot = x.broadcast(x.shape().with(0, in_.key.size(0)).with(2, length)).transpose(1, 2);
    const Tensor rows = gather(by_slot, 0, along(slots, 0, x.rank() - 1), kSkipping);
    return rows.as({1, slots.numel(), x.size(1), x.shape().last(x.rank() - 3).product()}).transpose(1, 2);
  }

  Tensor values_of(const Tensor& stored, const Dequantization& factors) const {
    Tensor x = cast(tokens_of(stored, all_.pages.present()), DType::f32);
    if (factors.offset.present()) x = x + tokens_of(factors.offset, all_.rule.paged_scales);
    if (factors.scale.present()) x = x * tokens_of(factors.scale, all_.rule.paged_scales);
    return where(keys_.inside.unsqueeze(1), x, 0.0);
  }

  Tensor over_scores(const Tensor& x) const {
    if (!x.present()) return {};
    const auto places = [&](const Share& share) {
      return share.taken(all_.rule.masks_in_place ? share.positions : share.own);
    };
    return gather(picked(x, index_, 2, places(queries_)), 3, along(places(keys_), 3, 4), kSkipping);
  }

  Tensor mask() const {
    const Tensor query = all_.rule.from_end ? queries_.own + keys_.count - queries_.count : queries_.own;
    const Tensor diagonal = keys_.own - query.unsqueeze(1);
    Tensor seen = keys_.inside & greater_equal(diagonal, in_.rule.first_diagonal) &
                  (less_equal(diagonal, in_.rule.last_diagonal) | less(keys_.own, in_.rule.prefix));
    seen = seen.unsqueeze(0).unsqueeze(0);
    return in_.mask.present() ? ~seen | not_equal(over_scores(in_.mask), 0) : ~seen;
  }

  const AttentionInputs& in_;
  const Sequences& all_;
  int64_t index_;
  Share queries_;
  Share keys_;
};

}  // namespace

void attention_per_sequence(const AttentionInputs& in, const Sequences& sequences,
                            const AttentionResults& results) {
  const auto none = [&](const Tensor& rows) {
    return in.query.plan().empty(rows.shape().with(1, in.key.size(1)).with(2, 0), DType::f32);
  };
  attention({.query = in.query, .key = none(in.query), .value = none(results.out), .sink = in.sink}, results);
  for (int64_t index = 0; index < sequences.rule.count; ++index) Turn(in, sequences, index).write(results);
}

}  // namespace foothill::prim
