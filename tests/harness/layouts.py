"""Ways to lay a shape out in storage. Each gives strides and an offset, in elements."""

from harness.device import dense_strides


def dense(shape, _random):
    return dense_strides(shape), 0


def offset(shape, random):
    return dense_strides(shape), random.choice((1, 3, 7))


def sliced(shape, random):
    """Unbroken rows with gaps between them."""
    return dense_strides([length + random.randrange(1, 3) for length in shape]), random.randrange(4)


def strided(shape, random):
    return tuple(2 * step for step in dense_strides(shape)), random.randrange(4)


def permuted(shape, random):
    order = random.sample(range(len(shape)), len(shape))
    if order == sorted(order):
        order.reverse()
    stored = dense_strides([shape[axis] for axis in order])
    return tuple(stored[order.index(axis)] for axis in range(len(shape))), 0


def flipped(shape, random):
    strides = list(dense_strides(shape))
    if not shape or 0 in shape:
        return tuple(strides), 0
    axis = random.randrange(len(shape))
    strides[axis] *= -1
    return tuple(strides), (1 - shape[axis]) * strides[axis]


VARIED = (dense, offset, sliced, strided, permuted, permuted, flipped)


def expanded(bits):
    """Strides of 0 for each axis along which an array repeats itself; None if there is no such axis."""
    if bits.size == 0:
        return None
    corner = (0,) * bits.ndim
    stored = list(bits.shape)
    for axis, length in enumerate(bits.shape):
        neighbor = (*corner[:axis], length - 1, *corner[axis + 1 :])
        if length > 1 and bits[corner] == bits[neighbor] and (bits == bits.take([0], axis)).all():
            stored[axis] = 1
    if tuple(stored) == bits.shape:
        return None
    return tuple(
        step if length > 1 else 0 for length, step in zip(stored, dense_strides(stored), strict=True)
    )
