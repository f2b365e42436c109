"""The benchmarks. A suite is a public module here with `run(console, only) -> bool`.

It runs the cases whose names contain `only`, prints its figures and says whether every result was right.
foothill.demo.speed.timing has the measuring code.
"""

import foothill.demo  # noqa: F401  it must come before PyTorch, in each process
