#include "ops/attention/layout.h"

#include <algorithm>

#include "plan/plan.h"

namespace foothill::ops {

AttentionLayout::AttentionLayout(const Text& name, std::string_view choices) {
  constexpr std::array<std::string_view, 8> kNames = {"bsh",  "sbh", "bsnd", "bnsd",
                                                      "nbsd", "nsd", "tnd",  "ntd"};
  const std::string typed = folded(*name);
  const auto* found = std::ranges::find(kNames, typed);
  require(
      found != kNames.end() && text(",{},", folded(choices)).find(text(",{},", typed)) != std::string::npos,
      "{} is '{}', but must be one of {}.", name.name(), *name, choices);
  order_ = static_cast<Order>(found - kNames.begin());
}

Tensor AttentionLayout::with_heads(const Tensor& x, Name name, const Int& heads) const {
  require(x.rank() == rank(), "Tensor {} has shape {}, but must have {} dimensions.", name, x.shape(),
          rank());
  require(!joins_heads() || x.size(2) % heads.at_least(1) == 0,
          "Tensor {} has shape {}, which does not divide into heads when {} is {}.", name, x.shape(),
          heads.name(), *heads);
  Tensor parted = heads_first(x, heads.at_least(1));
  require(parted.size(1) == heads, "{} is {}, but {} has {} heads.", heads.name(), *heads, name,
          parted.size(1));
  return parted;
}

Tensor AttentionLayout::heads_first(const Tensor& x, int64_t heads) const {
  const Tensor apart = joins_heads() ? x.as({x.size(0), x.size(1), heads, x.size(2) / heads}) : x;
  switch (order_) {
    case Order::bnsd: return apart;
    case Order::sbh: return apart.permute({1, 2, 0, 3});
    case Order::nbsd: return apart.transpose(0, 1);
    case Order::nsd:
    case Order::ntd: return apart.unsqueeze(0);
    case Order::tnd: return apart.transpose(0, 1).unsqueeze(0);
    default: return apart.transpose(1, 2);
  }
}

Tensor AttentionLayout::laid_out(const Tensor& heads_first) const {
  Plan& plan = heads_first.plan();
  Tensor result = plan.empty(shape_of(heads_first.shape()), heads_first.dtype());
  plan.write(this->heads_first(result, heads_first.size(1)), heads_first);
  return result;
}

Dims AttentionLayout::shape_of(const Dims& heads_first) const {
  const int64_t batch = heads_first[0];
  const int64_t heads = heads_first[1];
  const int64_t length = heads_first[2];
  const int64_t width = heads_first[3];
  switch (order_) {
    case Order::bsh: return {batch, length, heads * width};
    case Order::sbh: return {length, batch, heads * width};
    case Order::bsnd: return {batch, length, heads, width};
    case Order::nbsd: return {heads, batch, length, width};
    case Order::nsd:
    case Order::ntd: return {heads, length, width};
    case Order::tnd: return {length, heads, width};
    default: return heads_first;
  }
}

std::array<Tensor, 3> AttentionLayout::split(const In& query, const In& key, const In& value,
                                             const Int& heads) const {
  for (const In* tensor : {&query, &key, &value}) {
    tensor->expect_rank(rank());
    tensor->expect_dtype_of(query);
  }
  const auto parted = [&](const In& tensor, int64_t count) {
    require(!joins_heads() || (count > 0 && tensor.size(2) % count == 0),
            "Tensor {} has shape {}, which does not divide into heads when {} is {}.", tensor.name(),
            tensor.shape(), heads.name(), *heads);
    return heads_first(tensor, count);
  };
  const Tensor q = with_heads(query, query.name(), heads);
  const Tensor k = parted(key, joins_heads() && q.size(3) > 0 ? key.size(2) / q.size(3) : *heads);
  const Tensor v = parted(value, k.size(1));
  require(k.size(1) > 0 && heads % k.size(1) == 0,
          "Tensor key has {} heads, which does not divide query's {}.", k.size(1), *heads);
  key.expect_shape(shape_of({q.size(0), k.size(1), k.size(2), q.size(3)}));
  value.expect_shape(shape_of(k.shape().with(3, v.size(3))));
  return {q, k, v};
}

}  // namespace foothill::ops
