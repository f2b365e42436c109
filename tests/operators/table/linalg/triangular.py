import itertools

import torch

from harness.accuracy import SUMS
from harness.dtypes import COMPLEX, FLOATS
from harness.entries import op, refused


def well_conditioned(make, batch, order):
    return make((*batch, order, order)) / max(2 * order, 1) + 2 * torch.eye(order, dtype=make.dtype)


def systems(make):
    for form in itertools.product((False, True), repeat=3):  # upper, transpose, unitriangular
        yield make((5, 3)), well_conditioned(make, (), 5), *form
    yield make((2, 1, 4, 1)), well_conditioned(make, (3,), 4), True, False, False
    yield make((3, 70, 67)), well_conditioned(make, (3,), 70), False, False, False
    yield make((0, 2)), well_conditioned(make, (), 0), True, False, False
    yield make((3, 0)), well_conditioned(make, (), 3), True, False, False


def solve(b, a, upper, transpose, unitriangular):
    x = torch.linalg.solve_triangular(
        a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular
    )
    return x, a.expand(*x.shape[:-2], -1, -1)


def bad_systems(make):
    yield refused("square", make((3, 2)), make((3, 4)), True, False, False, make((3, 2)), make((3, 4)))
    yield refused("square", make((4, 2)), make((3, 3)), True, False, False, make((4, 2)), make((3, 3)))


op(
    "aclnnTriangularSolve",
    solve,
    systems,
    FLOATS + COMPLEX,
    accuracy=SUMS,
    expand=False,
    bad=bad_systems,
    client=lambda *arguments: tuple(torch.triangular_solve(*arguments)),
)
