import pytest

from harness.processes import Worker


@pytest.fixture(scope="session")
def variables(pytestconfig):
    """The cache outlives the run, as the wheel takes a quarter of a minute to build its launcher."""
    return {"TRITON_CACHE_DIR": pytestconfig.cache.mkdir("triton"), "TASK_QUEUE_ENABLE": 0}


@pytest.fixture(scope="session")
def on(variables):
    """on(chip, **more) is a process with those settings, which later tests share."""
    workers = {}

    def worker(chip="910B", **more):
        key = (chip, *more.items())
        if key not in workers or not workers[key].alive:
            workers[key] = Worker(FOOTHILL_CHIP=chip, **variables | more)
        return lambda function, *arguments: workers[key].call(f"clients.triton_ascend.{function}", *arguments)

    yield worker
    for each in workers.values():
        each.close()
