import pytest

from harness import processes


@pytest.fixture
def fresh(variables, pytestconfig):
    """Each back end patches PyTorch in its own way, so each gets a process."""
    worker = processes.Worker(**variables, TORCHINDUCTOR_CACHE_DIR=pytestconfig.cache.mkdir("inductor"))
    yield lambda function, *arguments: worker.call(f"clients.triton_ascend.compiling:{function}", *arguments)
    worker.close()


def test_the_default_back_end(fresh):
    fresh("fuses_pointwise")


@pytest.mark.slow
def test_the_default_back_end_trains(fresh):
    fresh("trains")


@pytest.mark.slow
def test_a_language_model_trains_to_its_eager_losses(fresh, monkeypatch):
    monkeypatch.setattr(processes, "SECONDS_PER_CALL", 3000)
    eager, compiled = (
        fresh("losses_of", "HuggingFaceTB/SmolLM2-135M-Instruct", mode) for mode in (False, True)
    )
    assert eager[-1] < eager[0] / 2
    assert compiled == pytest.approx(eager, rel=1e-3)


@pytest.mark.parametrize("backend", ["npugraph_ex", "reduce-overhead"])
def test_a_graph_back_end(fresh, backend):
    fresh("infers", backend)


def test_torchair_without_the_graph_engine_says_what_to_use(fresh):
    with pytest.raises(AssertionError, match=r"graph engine \(GE\) is not built in Foothill. Use"):
        fresh("infers", "max-autotune")


@pytest.mark.parametrize(("chip", "kibibytes"), [("910B", 192), ("950", 256)])
def test_the_size_of_the_unified_buffer(on, chip, kibibytes):
    assert on(chip)("compiling:unified_buffer") == kibibytes << 10
