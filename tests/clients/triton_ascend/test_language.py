import pytest

FLOATS = ["float32", "float16", "bfloat16"]
CASES = [
    *[("softmax", dtype) for dtype in FLOATS],
    *[("matmul", dtype) for dtype in [*FLOATS, "int8"]],
    ("matmul", "bfloat16", "64"),
    *[(name, dtype) for name in ("narrow_sums", "casts") for dtype in FLOATS[1:]],
    *[(name,) for name in ("integer_edges", "floats_to_integers", "nans_and_powers", "scans_and_sorts")],
    *[
        (name,)
        for name in ("masks_that_are_no_prefix", "gathered_rows", "pointers_and_scalars", "large_grids")
    ],
    *[(name,) for name in ("atomics", "atomics_on_one_address", "programs_that_wait", "graphs")],
    *[(name,) for name in ("strides_rounding_and_histograms", "programs_that_meet", "extremes_with_indices")],
    *[(name,) for name in ("extremes_of_special_values", "pointers_that_a_branch_chooses")],
    *[(name,) for name in ("a_long_loop_around_a_branch", "pieces_that_run_past_their_tile")],
    *[("attention", dtype) for dtype in ("float32", "bfloat16")],
]
# The 950 has other forms of these.
ON_950 = [("masks_that_are_no_prefix",), ("atomics",), ("matmul", "float16"), ("scans_and_sorts",)]
ON_950 += [("strides_rounding_and_histograms",), ("indexed_extensions",), ("attention", "float16")]
FP8 = [(name, dtype) for name in ("casts", "matmul") for dtype in ("float8_e4m3fn", "float8_e5m2")]
SLOW = pytest.mark.slow


def cases():
    for chip, quick, slow in (
        ("910B", CASES, []),
        ("950", ON_950 + FP8, CASES),
        ("910_93", CASES[:1], CASES),
    ):
        for case in dict.fromkeys(quick + slow):
            yield pytest.param(chip, case, id="-".join((chip, *case)), marks=() if case in quick else SLOW)


@pytest.mark.parametrize(("chip", "case"), list(cases()))
def test_values(on, chip, case):
    on(chip)(f"language:{case[0]}", *case[1:])


@pytest.mark.parametrize("dtype", ["float32", pytest.param("bfloat16", marks=SLOW)])
def test_stores_leave_loaded_tiles_alone(on, dtype):
    on()("overlaps:check", dtype)


def test_atomics_give_the_same_bits_on_any_threads(on):
    assert on(FOOTHILL_THREADS=5, TASK_QUEUE_ENABLE=1)("language:atomics") == on()("language:atomics")


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_a_kernel_that_was_cached_on_another_processor_runs(on, isa):
    on()("language:softmax", "float16")
    on(FOOTHILL_ISA=isa)("language:softmax", "float16")


def test_a_kernel_compiles_after_the_program_has_set_a_wild_hash_seed(on):
    on()("language:with_hash_seed", str(2**40))


# The wheel's own compiler fails on these kernels for the chip that they would get.
OTHER_CHIP = dict.fromkeys((63, 107, 123, 155, 159), "910B") | dict.fromkeys((41, 73), "950")
# And on this one for every chip.
UNCOMPILABLE = 181
SEEDS = [pytest.param(seed, marks=SLOW if seed >= 8 else ()) for seed in range(200) if seed != UNCOMPILABLE]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels(on, seed, tmp_path):
    path = tmp_path / "random_kernel.py"
    chip = OTHER_CHIP.get(seed, "950" if seed % 4 == 3 else "910B")
    compiled = on(chip)("random_kernels:result", seed, path)
    assert compiled == on(TRITON_INTERPRET=1)("random_kernels:result", seed, path), path.read_text()


@SLOW
def test_a_fault_of_the_wheels_compiler_reaches_the_user(on, tmp_path):
    with pytest.raises(AssertionError, match=r"random_kernel.py.*operand #0 does not dominate this use"):
        on()("random_kernels:result", UNCOMPILABLE, tmp_path / "random_kernel.py")


@pytest.mark.parametrize("part", range(4))
def test_libdevice(on, part, tmp_path):
    on("950")("libdevice:check", part, 4, tmp_path)
