"""A kernel's pipes in the trace, and a kernel that never ends."""

import json
import signal
import subprocess
import sys
from pathlib import Path

SEEDED = Path(__file__).with_name("seeded.asc")
SPINNING = """
#include "acl/acl.h"
#include "kernel_operator.h"
__global__ __aicore__ void spin(uint64_t flag) {
  while (*reinterpret_cast<volatile int*>(flag) == 0) {}
}
extern "C" int run(int* flag) {
  aclInit(nullptr);
  aclrtSetDevice(0);
  spin<<<1, nullptr, nullptr>>>(reinterpret_cast<uint64_t>(flag));
  return aclrtSynchronizeDevice();
}
"""
# A line on standard input lets the kernel end. Then it takes two more interrupts.
CALLER = """
import ctypes, os, signal, sys, threading
flag = ctypes.c_int(0)
threading.Thread(target=lambda: os.read(0, 1) and setattr(flag, "value", 1), daemon=True).start()
signal.signal(signal.SIGINT, lambda *_: print("handled", flush=True))
status = ctypes.CDLL(sys.argv[1]).run(ctypes.byref(flag))
for _ in range(2):
    signal.raise_signal(signal.SIGINT)
sys.exit(status)
"""


def test_calls_that_may_overlap_share_a_step(compiled, tmp_path):
    program = compiled(SEEDED, "-O0", "-rdynamic")

    def steps(mended, **variables):
        trace = tmp_path / "trace.json"
        done = program("reload_while_read", 2, mended, data=bytes(1024), FOOTHILL_TRACE=trace, **variables)
        assert done.returncode == 0, done.stderr
        events = json.loads(trace.read_text().rstrip(",\n") + "]")
        tracks = {each["tid"]: each["args"]["name"] for each in events if each.get("name") == "thread_name"}
        calls = [each for each in events if each.get("cat") == "pipe" and each["name"] != "TPipe"]
        assert all(each["args"]["where"].startswith(f"{SEEDED}:") for each in calls)
        return [(each["name"], tracks[each["tid"]].split(", ", 2)[2], each["args"]["step"]) for each in calls]

    load, use = ("DataCopy", "core 1, pipe MTE2"), ("Abs", "core 1, pipe V")
    assert steps(1, FOOTHILL_TRACE_CORE=1) == [(*load, 1), (*use, 2), (*load, 3), (*use, 4)]
    assert steps(0, FOOTHILL_TRACE_CORE=" 1") == [(*load, 1), (*use, 2), (*load, 2), (*use, 3)]
    assert steps(1) == steps(1, FOOTHILL_TRACE_CORE=2) == []
    done = subprocess.run(["foothill", "run", "--trace-core=0", "true"], capture_output=True, text=True)
    assert done.returncode == 2 and "needs --trace" in done.stderr


def interrupt(process):
    """Two that are pending at once would count as one."""
    process.send_signal(signal.SIGINT)
    while (
        process.poll() is None
        and "ShdPnd:\t" + "0" * 16 not in Path(f"/proc/{process.pid}/status").read_text()
    ):
        pass


def test_only_a_second_interrupt_ends_a_long_kernel(tmp_path):
    (tmp_path / "spin.asc").write_text(SPINNING)
    subprocess.run(["bisheng", "-shared", tmp_path / "spin.asc", "-o", tmp_path / "spin.so"], check=True)
    command = [sys.executable, "-c", CALLER, tmp_path / "spin.so"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        subprocess.Popen(command, text=True, **pipes) as endless,
        subprocess.Popen(command, text=True, **pipes) as long,
    ):
        try:
            for process in endless, long:
                assert "spin has run for 5 seconds" in process.stderr.readline()
                interrupt(process)
            interrupt(endless)
            assert endless.wait(60) == -signal.SIGINT
            assert (long.communicate("\n", 60)[0], long.returncode) == ("handled\n" * 3, 0)
        finally:
            endless.kill()
            long.kill()
