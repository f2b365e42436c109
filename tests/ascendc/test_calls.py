"""One program runs every case of calls.py, so this is one test."""

import ml_dtypes
import numpy as np

from ascendc.calls import BYTES, CASES, TYPES
from harness.journal import checked, records

PROGRAM = """
#include "host.h"
#include "kernel_operator.h"
using namespace AscendC;

template <class T, class U, class V,
          void (*kBody)(LocalTensor<T>, LocalTensor<U>, LocalTensor<V>, GlobalTensor<T>)>
__global__ __aicore__ void staged(GM_ADDR memory) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  TPipe pipe;
  TBuf<> buffer;
  pipe.InitBuffer(buffer, 3 * BYTES);
  const auto local = buffer.Get<uint8_t>();
  GlobalTensor<uint8_t> global;
  global.SetGlobalBuffer(memory);
  DataCopy(local, global, 3 * BYTES);
  PipeBarrier<PIPE_ALL>();
  kBody(buffer.GetWithOffset<T>(BYTES / sizeof(T), 0), buffer.GetWithOffset<U>(BYTES / sizeof(U), BYTES),
        buffer.GetWithOffset<V>(BYTES / sizeof(V), 2 * BYTES), global.ReinterpretCast<T>());
  PipeBarrier<PIPE_ALL>();
  DataCopy(global[2 * BYTES], local[2 * BYTES], BYTES);
}
"""


def source():
    bodies, launches = [], []
    for number, case in enumerate(CASES):
        x, y, z = case.types
        tensors = f"LocalTensor<{x}> x, LocalTensor<{y}> y, LocalTensor<{z}> z, GlobalTensor<{x}> global"
        bodies.append(f"void case_{number}({tensors}) {{ using T = {x}; {case.statement}; }}")
        launches.append(
            f"staged<{x}, {y}, {z}, case_{number}><<<1, nullptr, stream>>>(data.at({3 * BYTES * number}));"
        )
    return "\n".join([PROGRAM, *bodies, "int main() { auto stream = start(); Piped data;", *launches, "}"])


def operands(case, random):
    def drawn(dtype):
        count = BYTES // np.dtype(dtype).itemsize
        return (
            random.integers(-120, 120, count)
            if np.issubdtype(dtype, np.integer)
            else random.normal(0, 3, count)
        ).astype(dtype)

    x, y, z = (drawn(TYPES[name]) for name in case.types)
    if case.prepare:
        case.prepare(x, y)
    return x, y, z


def agrees(case, got, want):
    if not case.ulps:
        return bool(np.all((got == want) | ((got != got) & (want != want))))
    limits = ml_dtypes.finfo(want.dtype)
    return np.allclose(
        got.astype(float), want.astype(float), rtol=case.ulps * float(limits.eps), atol=float(limits.tiny)
    )


def test_each_call_gives_what_numpy_does(compiled, tmp_path):
    (tmp_path / "calls.asc").write_text(source())
    program = compiled(tmp_path / "calls.asc", "-O0", f"-DBYTES={BYTES}")
    random = np.random.default_rng(0)
    inputs = [operands(case, random) for case in CASES]
    data = b"".join(each.tobytes() for tensors in inputs for each in tensors)
    done = program(data=data)
    assert done.returncode == 0, done.stderr.decode()
    wrong = []
    for number, (case, (x, y, z)) in enumerate(zip(CASES, inputs)):
        with np.errstate(all="ignore"):
            case.reference(x, y, z)
        if not agrees(case, np.frombuffer(done.stdout, z.dtype, len(z), (3 * number + 2) * BYTES), z):
            wrong.append(str(case))
    assert wrong == []

    # The checker takes other routes through the calls.
    assert program(data=data, **checked(tmp_path)).stdout == done.stdout
    (found,) = records(tmp_path, "finding")
    assert found["message"].startswith("DataCopy is given 84 bytes")
