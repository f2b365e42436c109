"""Views of one buffer, overlapping in any way, give what NumPy gives when it reads before it writes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.aclnn import call
from harness.device import Buffer, View, dense_strides
from harness.library import BAD_PARAMETER, AclError

pytestmark = pytest.mark.c_interface
seeded = settings(max_examples=200, derandomize=True, database=None, deadline=None)

SLACK = 6


@st.composite
def layouts(draw, count):
    """One shape, and strides and an offset for each of `count` views. Some run over several blocks."""
    shape = draw(st.lists(st.integers(0, 4), max_size=3) | st.sampled_from([[5000], [3, 2100], [70, 70]]))
    transposed = dense_strides(shape[::-1])[::-1]
    plain = st.sampled_from([dense_strides(shape), transposed, dense_strides([*shape, 2])[:-1]])
    any_strides = plain | st.tuples(*[st.integers(-5, 5)] * len(shape))
    shared = draw(any_strides)
    views = []
    for _ in range(count):
        strides = draw(st.just(shared) | any_strides)
        lowest = sum(max(length - 1, 0) * min(step, 0) for length, step in zip(shape, strides))
        views.append((strides, draw(st.integers(0, SLACK)) - lowest))
    return tuple(shape), views


def positions(shape, strides, offset):
    return offset + sum((axis * step for axis, step in zip(np.indices(shape), strides)), np.zeros(shape, int))


def check_against_model(layout, dtype, run, model):
    """The first view is written, and the others are read."""
    shape, views = layout
    target, *sources = places = [positions(shape, *view) for view in views]
    before = np.arange(max(place.max(initial=0) for place in places) + SLACK).astype(dtype)
    buffer = Buffer(before.nbytes)
    buffer.write(before)
    want = before.copy()
    results = model(before[target], *(before[source] for source in sources))
    try:
        run(*(View(buffer, dtype, shape, *view) for view in views))
    except AclError as error:
        if error.status != BAD_PARAMETER or len(np.unique(target)) == target.size:
            raise
    else:
        want[target] = results
        assert np.array_equal(want[target], results), "an output that overlaps itself had no one meaning"
    np.testing.assert_array_equal(buffer.read().view(dtype), want)


dtypes = st.sampled_from(["float32", "int64", "int16", "uint8"])


@seeded
@given(layouts(2), dtypes)
def test_copy(layout, dtype):
    check_against_model(layout, dtype, lambda to, x: call("aclnnInplaceCopy", to, x), lambda _, x: x)


@seeded
@given(layouts(3), dtypes)
def test_add(layout, dtype):
    check_against_model(layout, dtype, lambda to, a, b: call("aclnnAdd", a, b, 1, to), lambda _, a, b: a + b)


@seeded
@given(layouts(2), dtypes)
def test_add_in_place(layout, dtype):
    check_against_model(layout, dtype, lambda to, x: call("aclnnInplaceAdd", to, x, 1), np.add)


@seeded
@given(layouts(1), dtypes)
def test_a_fill_takes_any_view(layout, dtype):
    def fill(view):
        try:
            call("aclnnInplaceFillScalar", view, 7)
        except AclError as error:
            pytest.fail(str(error))

    check_against_model(layout, dtype, fill, lambda old: np.full_like(old, 7))
