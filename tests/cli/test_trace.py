import json
import resource
import signal
import sys
from pathlib import Path

import pytest

SET_UP = "x, y, first, second = zeros(4, 6), zeros(4, 6), new_stream(), new_stream()"
NEG = "run('Neg', x, y, stream=first)"


def events(*phases, unfinished=False):
    text = Path("trace.json").read_text()
    listed = json.loads(text.removesuffix(",\n") + "]" if unfinished else text)
    return [event for event in listed if event["ph"] in phases]


def starts(name, **options):
    return [event for event in events("B", **options) if event["name"] == name]


def test_streams_operators_arrows_and_memory(foothill, script):
    job = script(
        SET_UP,
        NEG,
        "order(first, second)",
        "run('Softmax', y, c_int64(1), x, stream=second)",
        "synchronize(); acl.aclrtFree(allocate(64 << 20))",
        "acl.aclrtSetDevice(9)",
        name='a "quoted" \\ name.py',
    )
    result = foothill("run", "--trace", "trace.json", job)
    assert (result.returncode, result.stderr) == (0, "")
    (neg,), (softmax,) = starts("aclnnNeg"), starts("aclnnSoftmax")
    tensor = "DT_FLOAT [4, 6]"
    assert neg["args"] == {"where": f"{Path.cwd()}/{job}:3", "route": "map", "self": tensor, "out": tensor}
    assert softmax["args"]["route"] == "softmax"
    assert len(events("B")) == len(events("E"))

    tracks = {event["tid"]: event["args"]["name"] for event in events("M") if event["name"] == "thread_name"}
    assert tracks[neg["tid"]] != tracks[softmax["tid"]]
    assert tracks[neg["tid"]].startswith("device 0, stream ")
    assert tracks[starts("aclrtMemset")[0]["tid"]] == "host thread"

    tail, head = events("s", "f")
    assert tail["id"] == head["id"]
    assert [(end["tid"], end["ts"]) for end in (tail, head)] == [
        (op["tid"], op["ts"]) for op in (neg, softmax)
    ]

    *_, before, peak, after = (event["args"]["allocated"] for event in events("C"))
    assert (peak - before, after) == (64 << 20, before)
    assert [event["name"] for event in events("i")] == ["aclrtSetDevice failed"]


def test_processes_share_it_and_a_crash_loses_nothing(foothill, script):
    Path("trace.json").write_text("[]\n")
    job = f"{sys.executable} ../{script(SET_UP, NEG, 'synchronize(); import os; os.kill(os.getpid(), 9)')}"
    result = foothill(
        "run", "--trace", "trace.json", "sh", "-c", f"mkdir in; cd in; {job}; {job} & {job}; wait"
    )
    assert result.returncode == 0
    assert len({event["pid"] for event in starts("aclnnNeg")}) == 3


def test_it_survives_the_death_of_foothill_run_too(foothill, script):
    job = script(SET_UP, NEG, "synchronize(); import os; os.kill(os.getppid(), 9)")
    assert foothill("run", "--trace", "trace.json", job).returncode == -signal.SIGKILL
    assert len(starts("aclnnNeg", unfinished=True)) == 1


@pytest.mark.slow
def test_the_variable_alone_starts_a_new_file(foothill, script):
    job = f"FOOTHILL_TRACE=trace.json {sys.executable} {script(SET_UP, NEG, 'synchronize()')}"
    assert foothill("run", "sh", "-c", f"{job}; {job}").returncode == 0
    assert len(starts("aclnnNeg", unfinished=True)) == 1
    assert "FOOTHILL_TRACE is 'no/trace.json'" in foothill("run", "sh", "-c", job.replace("=", "=no/")).stderr


def test_an_empty_trace_is_json(foothill):
    foothill("run", "--trace", "trace.json", "true")
    assert json.loads(Path("trace.json").read_text()) == []


@pytest.mark.parametrize("room", [50, 20000])
def test_a_full_disk_gives_one_message_and_whole_events(foothill, script, room):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    job = script(limit, SET_UP, f"for _ in range(500): {NEG}", "synchronize(); print('done')")
    result = foothill("run", "--trace", "trace.json", job)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert result.stderr.startswith("foothill: cannot write the trace ") and result.stderr.count("\n") == 1
    assert room // 2000 <= len(starts("aclnnNeg")) <= room // 100


@pytest.mark.parametrize(
    ("option", "cause"),
    [("--trace=trace.json", "Cannot write the trace"), ("--check", "Cannot make a folder")],
)
def test_a_disk_that_is_full_already_stops_the_run(foothill, option, cause):
    result = foothill(
        "run", option, "true", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    )
    assert result.returncode != 0 and result.stderr.splitlines()[-1].startswith(f"Error: {cause}")


@pytest.mark.slow
def test_memory_is_flat_over_a_million_operators(foothill, script):
    job = script(
        SET_UP,
        "import resource; event = made(acl.aclrtCreateEvent)",
        "for step in range(500_000):",
        f"    {NEG}; acl.aclrtRecordEvent(event, first); acl.aclrtStreamWaitEvent(second, event)",
        "    run('Abs', y, x, stream=second)",
        "    if step % 1000 == 999: synchronize(); print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)",
    )
    kibibytes = list(map(int, foothill("run", "--trace", "trace.json", job).stdout.split()))
    assert kibibytes[-1] - kibibytes[10] < 8 << 10
    with Path("trace.json").open() as lines:
        assert sum('"cat":"aclnn"' in line for line in lines) == 1_000_000
    Path("trace.json").unlink()
