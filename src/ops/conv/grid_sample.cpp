// Grids of points, and interpolation at them.
#include "prim/conv/grid_sample.h"

#include "ops/norm/norm_shapes.h"
#include "prim/iota.h"

namespace foothill::ops {
namespace {

using prim::Sampling;

Sampling sampling_of(int axes, const In& input, const In& grid, const Int& interpolationMode,
                     const Int& paddingMode, bool align_corners) {
  expect_floats({input, grid});
  input.expect_rank(axes + 2);
  grid.expect_rank(axes + 2);
  grid.expect_shape(grid.shape().with(0, input.size(0)).with(axes + 1, axes));
  require(!input.shape().last(axes).contains(0), "Tensor input of shape {} has nothing to sample.",
          input.shape());
  return {static_cast<Sampling::Filter>(interpolationMode.within(0, axes == 2 ? 2 : 1)),
          static_cast<Sampling::Outside>(paddingMode.within(0, 2)), align_corners};
}

void assign_gradients(const Sampling& how, const In& gradOutput, const In& input, const In& grid,
                      const Bools& outputMask, const Out& inputGrad, const Out& gridGrad) {
  const int axes = input.rank() - 2;
  gradOutput.expect(kFloats);
  gradOutput.expect_shape(input.shape().first(2).joined(grid.shape().first(axes + 1).last(axes)));
  outputMask.expect_size(2);
  const auto [dx, dgrid] =
      prim::grid_sample_gradients(how, input, grid, gradOutput, outputMask[0], outputMask[1]);
  assign_if(outputMask[0], inputGrad, dx, input.shape());
  assign_if(outputMask[1], gridGrad, dgrid, grid.shape());
}

// From -1 to 1, which are the centers of the first and last pixels or else their outer edges.
Tensor coordinates_along(const Tensor& grid, int axis, bool align_corners, DType dtype) {
  const int64_t length = grid.size(axis);
  const Tensor twice = cast(2 * prim::positions_along(grid, axis) - (length - 1), dtype);
  return twice / (align_corners && length > 1 ? length - 1 : length);
}

}  // namespace

ACLNN_OP(GridSampler2D, "aclnn_grid_sampler2d.h", In input, In grid, Int interpolationMode, Int paddingMode,
         Flag alignCorners, Out out) {
  out = prim::grid_sample(sampling_of(2, input, grid, interpolationMode, paddingMode, alignCorners), input,
                          grid);
}

ACLNN_OP(GridSampler3D, "aclnn_grid_sampler3d.h", In input, In grid, Int interpolationMode, Int paddingMode,
         Flag alignCorners, Out out) {
  out = prim::grid_sample(sampling_of(3, input, grid, interpolationMode, paddingMode, alignCorners), input,
                          grid);
}

ACLNN_OP(GridSampler2DBackward, "aclnn_grid_sampler2d_backward.h", In gradOutput, In input, In grid,
         Int interpolationMode, Int paddingMode, Flag alignCorners, Bools outputMask, Opt<Out> inputGrad,
         Opt<Out> gridGrad) {
  const Sampling how = sampling_of(2, input, grid, interpolationMode, paddingMode, alignCorners);
  assign_gradients(how, gradOutput, input, grid, outputMask, inputGrad, gridGrad);
}

ACLNN_OP(GridSampler3DBackward, "aclnn_grid_sampler3d_backward.h", In gradOutput, In input, In grid,
         Int interpolationMode, Int paddingMode, Flag alignCorners, Bools outputMask, Opt<Out> inputGrad,
         Opt<Out> gridGrad) {
  const Sampling how = sampling_of(3, input, grid, interpolationMode, paddingMode, alignCorners);
  assign_gradients(how, gradOutput, input, grid, outputMask, inputGrad, gridGrad);
}

ACLNN_OP(AffineGrid, "aclnn_affine_grid.h", In theta, Ints size, Flag alignCorners, Out out) {
  theta.expect(kFloats);
  require(size.size() == 4 || size.size() == 5, "size is {}, but must have 4 or 5 entries.", size);
  const int axes = std::ssize(size) - 2;
  theta.expect_shape({size[0], axes, axes + 1});
  out.expect_shape(Dims{size[0]}.joined(size.dims().last(axes)).joined({axes}));
  if (out.numel() == 0) return;
  const Dims each = Dims::filled(axes + 2, 1).with(0, size[0]).with(axes + 1, axes);
  Tensor points = theta.select(2, axes).as(each);
  for (int axis = 1; axis <= axes; ++axis) {
    const Tensor along = coordinates_along(out, axis, alignCorners, compute_type(theta.dtype()));
    points = points + theta.select(2, axes - axis).as(each) * along;
  }
  out = points;
}

}  // namespace foothill::ops
