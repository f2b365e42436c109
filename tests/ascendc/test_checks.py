"""Each seeded bug is found at its line, and its mended twin is not."""

from pathlib import Path

import pytest

from harness.journal import checked, marked_line, records

SOURCE = Path(__file__).with_name("seeded.asc")
# The check, the cores to launch, and words of the message or the advice.
BUGS = {
    "compute_before_load": ("race", 1, "SetFlag<HardEvent::MTE2_V>"),
    "store_before_compute": ("race", 1, "SetFlag<HardEvent::V_MTE3>"),
    "reload_while_read": ("race", 1, "SetFlag<HardEvent::V_MTE2>"),
    "flag_of_other_pipes": ("race", 1, "SetFlag<HardEvent::MTE2_MTE3>"),
    "lanes_overlap": ("race", 1, "SetFlag<HardEvent::MTE3_V>"),
    "stores_overlap": ("race", 1, "PipeBarrier<PIPE_MTE3>"),
    "load_before_own_store": ("race", 1, "SetFlag<HardEvent::MTE3_MTE2>"),
    "cores_overlap": ("race", 2, "on core 1 writes byte 20 of memory"),
    "cores_do_not_meet": ("race", 2, "SyncAll"),
    "cores_share_a_cache_line": ("race", 2, "cache line"),
    "past_the_buffer": ("bounds", 1, "bytes 0 to 288 of a local buffer of 256"),
    "over_budget": ("bounds", 1, "needs 197376 bytes of UB"),
    "unwritten_values": ("uninitialized", 1, "from its byte 160"),
    "part_of_a_block": ("alignment", 1, "copies only the 32"),
    "part_of_a_repeat": ("alignment", 1, "whole repeats"),
    "used_after_free": ("freed", 1, "after its FreeTensor"),
    "freed_twice": ("fault", 1, "already free"),
    "flag_left_set": ("deadlock", 1, "Flag 1 of V_MTE2 is still set"),
    "flag_set_twice": ("deadlock", 1, "still set from"),
}
# The compiler mends these, unless it is told not to.
WITHOUT_AUTO_SYNC = {
    "vector_after_vector": ("race", 1, "PipeBarrier<PIPE_V>"),
    "scalar_after_vector": ("race", 1, "SetFlag<HardEvent::V_S>"),
}
FAULTS = {
    "misaligned": ("alignment", 1, "lies 16 past"),
    "beyond_ub": ("bounds", 1, "of UB, which has 196608"),
    "beyond_the_allocation": ("bounds", 1, "its allocation spans only"),
    "lacking_dtype": ("fault", 1, "not for DT_BFLOAT16"),
    "division_by_zero": ("fault", 1, "divisor is zero"),
    "flag_never_set": ("deadlock", 1, "flag 3 of MTE2_V"),
    "queue_exhausted": ("deadlock", 1, "FreeTensor that cannot come"),
    "queue_empty": ("deadlock", 1, "EnQue that cannot come"),
    "core_leaves_early": ("deadlock", 3, "core 0, core 2"),
    "tile_of_zero": ("deadlock", 1, "seems endless"),
}


def expect_found(program, folder, name, check, cores, words):
    def findings(mended):
        journal = folder / f"{name}-{mended}"
        journal.mkdir()
        run(program, name, cores, mended, **checked(journal))
        return records(journal, "finding")

    assert findings(True) == [], name
    found, *others = findings(False)
    assert others == []
    assert (found["check"], found["where"]) == (check, marked_line(SOURCE, name, "here")), found
    assert words in found["message"] + found["advice"]
    if check == "race":
        assert marked_line(SOURCE, name, "there") in found["message"]
    assert found["other"]["what"] == "launched"


def run(program, name, cores, mended, **variables):
    return program(name, cores, int(mended), data=bytes(1024), **variables)


@pytest.mark.parametrize("auto_sync", ["on", "off"])
def test_bugs_are_found_and_faults_stop_the_kernel(compiled, tmp_path, auto_sync):
    program = compiled(SOURCE, "-O1", "-g", "-rdynamic", f"--cce-auto-sync={auto_sync}")
    for name, expected in (BUGS | FAULTS if auto_sync == "on" else WITHOUT_AUTO_SYNC).items():
        expect_found(program, tmp_path, name, *expected)
    if auto_sync == "off":
        return
    for name, (_, cores, _) in WITHOUT_AUTO_SYNC.items():
        assert run(program, name, cores, False, **checked(tmp_path)).returncode == 0
    assert records(tmp_path, "finding") == []
    for name, (_, cores, words) in FAULTS.items():
        assert run(program, name, cores, True).returncode == 0
        message = run(program, name, cores, False).stderr.decode()
        assert (
            "status 507035" in message and words in message and marked_line(SOURCE, name, "here") in message
        )
