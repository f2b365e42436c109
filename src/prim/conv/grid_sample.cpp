#include "prim/conv/grid_sample.h"

#include "plan/plan.h"
#include "prim/elementwise.h"

namespace foothill::prim {
namespace {

// [N, ..., last] as [N, P, last], in the compute type of x.
Tensor as_points(const Tensor& tensor, const Tensor& x) {
  const Dims& shape = tensor.shape();
  return cast(tensor, compute_type(x.dtype()))
      .as({shape[0], shape.first(shape.size() - 1).last(shape.size() - 2).product(), shape.back()});
}

Tensor channels_last(const Tensor& x) { return cast(x.move_axis(1, -1), compute_type(x.dtype())); }

}  // namespace

Tensor grid_sample(const Sampling& how, const Tensor& x, const Tensor& grid) {
  const Tensor points = as_points(grid, x);
  const Tensor y = x.plan().empty({x.size(0), x.size(1), points.size(1)}, points.dtype());
  x.plan().record(GridSample{how}, {.reads = {cast(x, points.dtype()), points}, .writes = {y}});
  return y.as(x.shape().first(2).joined(grid.shape().first(grid.rank() - 1).last(grid.rank() - 2)));
}

std::pair<Tensor, Tensor> grid_sample_gradients(const Sampling& how, const Tensor& x, const Tensor& grid,
                                                const Tensor& dy, bool wants_dx, bool wants_dgrid) {
  Plan& plan = x.plan();
  const Tensor pixels = channels_last(x);
  const Tensor points = as_points(grid, x);
  const Tensor dx = wants_dx ? plan.empty(pixels.shape(), pixels.dtype()) : Tensor();
  const Tensor dgrid = wants_dgrid ? plan.empty(points.shape(), points.dtype()) : Tensor();
  plan.record(GridSampleGradient{how},
              {.reads = {pixels, points, as_points(dy.move_axis(1, -1), x)}, .writes = {dx, dgrid}});
  return {dx.move_axis(-1, 1), dgrid.as(grid.shape())};
}

}  // namespace foothill::prim
