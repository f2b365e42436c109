"""Calls the operators that no other client does, and compares them with NumPy."""

import mindspore
import numpy
from mindspore import Tensor, mint, ops
from numpy.testing import assert_allclose, assert_array_equal

mindspore.set_device("Ascend")
values = numpy.random.default_rng(0).normal(size=(4, 5)).astype("float32")
x = Tensor(values)

ALPHA, SCALE = 1.6732632423543772, 1.0507009873554805
selu = mint.nn.functional.selu
assert_allclose(
    selu(x).asnumpy(), SCALE * numpy.where(values > 0, values, ALPHA * numpy.expm1(values)), rtol=1e-6
)
slopes = SCALE * numpy.where(values > 0, 1, ALPHA * numpy.exp(values))
assert_allclose(mindspore.grad(selu)(x).asnumpy(), slopes, rtol=1e-5)
assert_array_equal(ops.isinf(Tensor([1.0, -numpy.inf, numpy.nan])).asnumpy(), [False, True, False])
assert_array_equal(mint.diag(x, 1).asnumpy(), numpy.diag(values, 1))
assert_array_equal(mint.diag(x[0], -2).asnumpy(), numpy.diag(values[0], -2))
assert_array_equal(ops.gather_nd(x, Tensor([[1, 2], [3, 0]])).asnumpy(), [values[1, 2], values[3, 0]])


@mindspore.jit
def in_a_graph(x):
    return mint.split(x, 2, 1)[2], mint.broadcast_to(x, (3, 4, 5)), ops.gather_nd(x, Tensor([[2], [0]]))


piece, expanded, rows = in_a_graph(x)
assert_array_equal(rows.asnumpy(), values[[2, 0]])
assert_array_equal(piece.asnumpy(), values[:, 4:])
assert_array_equal(expanded.asnumpy(), numpy.broadcast_to(values, (3, 4, 5)))
print('"right"')
