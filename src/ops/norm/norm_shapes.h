// What the normalization operators share.
#pragma once

#include "ops/core/op.h"
#include "ops/core/optional.h"
#include "prim/reduce/norm.h"

namespace foothill::ops {

inline void expect_floats(std::initializer_list<In> tensors) {
  for (const In& tensor : tensors) tensor.expect(kFloats);
}

// Clients differ on the shapes of statistics: unit axes may be kept, dropped or merged.
inline Tensor statistic_as(const In& statistic, const Dims& shape) {
  statistic.expect_numel(shape.product());
  return statistic.as(shape);
}

inline void assign_statistic(const Out& out, const Tensor& value) {
  out.expect_numel(value.numel());
  if (out.present()) out = value.as(out.shape());
}

// A tensor seen as one group of rows.
class Rows {
 public:
  // `name` is the argument that gives the trailing shape.
  Rows(const In& x, const Dims& trailing, Name name) : trailing_(trailing) {
    require(trailing.size() <= x.rank() && x.shape().last(trailing.size()) == trailing,
            "Tensor {} has shape {}, which does not end in the {} of {}.", x.name(), x.shape(), trailing,
            name);
    count_ = x.shape().first(x.rank() - trailing.size()).product();
  }
  Rows(const In& x, const Ints& trailing) : Rows(x, trailing.dims(), trailing.name()) {
    require(!trailing.empty(), "{} is empty, but must name at least one axis.", trailing.name());
  }
  Rows(const In& x, const In& weight) : Rows(x, weight.shape(), weight.name()) {}

  const Dims& trailing() const { return trailing_; }
  Tensor of(const Tensor& x) const { return x.as({1, count_, trailing_.product()}); }
  Tensor statistic(const In& given) const { return statistic_as(given, {1, count_, 1}); }
  Tensor parameter(const In& given) const {
    given.expect_shape(trailing_);
    return given.as({1, 1, trailing_.product()});
  }

 private:
  Dims trailing_;
  int64_t count_;
};

// In batch norm, each channel of [N, C, ...] is a unit.
inline Tensor batch_units(const In& x) {
  x.expect_rank(2, kMaxRank);
  return x.as({x.size(0), x.size(1), 1, x.shape().last(x.rank() - 2).product()});
}

inline Tensor per_channel(const In& given, const Tensor& x) {
  given.expect_shape({x.size(1)});
  return given.as({1, x.size(1), 1, 1});
}

inline void update_running(const InOut& running, const Tensor& current, double momentum) {
  if (running.present()) running = running * (1 - momentum) + current.as(running.shape()) * momentum;
}

}  // namespace foothill::ops
