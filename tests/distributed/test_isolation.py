"""What a communicator opens to others, and what it leaves alone in its host program."""

import contextlib
import ctypes
import os
import re
import socket
import struct
import subprocess
import time
from ctypes import byref, c_uint32, c_void_p
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from foothill.environment import TOOLKIT
from harness.hccl import REMOTE, at_once, hccl, in_shared_process, isolated, join, ranks_here, root_info
from harness.library import AclError, acl, load

LISTENING = "0A"
LOOPBACK = "0100007F"
# Places in a root info.
TOKEN, HOST, PORT = slice(16, 48), slice(56, 60), slice(60, 64)


def own_sockets():
    """The local host and the state of each of this process's TCP and UDP sockets."""
    links = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.add(str(descriptor.readlink()))
    tables = [path.read_text() for path in Path("/proc/self/net").glob("[tu][cd]p*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    return [(row[1].split(":")[0], row[3]) for row in rows if f"socket:[{row[9]}]" in links]


def let_roots_end():
    def serving():
        with contextlib.suppress(OSError):  # a thread has just ended
            return "foothill-root\n" in [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        return True

    while serving():
        time.sleep(0.01)


def sum_over(ranks):
    return at_once(*(partial(rank.sum, 1) for rank in ranks))


@pytest.mark.parametrize("habit", ["HCCL_IF_IP=", "HCCL_IF_IP=127.0.0.1", "HCCL_SOCKET_IFNAME=lo"])
@isolated(UCX_TLS="tcp", UCX_NET_DEVICES="mlx5_0:1", UCC_TLS="nccl", UCC_CLS="hier", UCX_LOG_LEVEL="debug")
def test_on_one_host_nothing_listens_whatever_is_exported(habit, tmp_path):
    os.environ.update([habit.split("=")])
    os.chdir(tmp_path)
    Path("ucx.conf").write_text(
        "FOOTHILL_LOCAL_UCC_UCX_TLS=self,tcp\nUCX_LOG_LEVEL=debug\nUCX_LOG_FILE=log\n"
    )
    info = root_info()
    assert own_sockets() == [(LOOPBACK, LISTENING)]
    ranks = at_once(*(partial(join, info, 2, index) for index in range(2)))
    assert sum_over(ranks) == [2, 2]
    let_roots_end()
    assert {host for host, _ in own_sockets()} == {LOOPBACK}
    assert LISTENING not in {state for _, state in own_sockets()}
    for rank in ranks:
        rank.destroy()
    assert own_sockets() == []
    assert not Path("log").exists()


@in_shared_process
def test_the_root_survives_junk_and_admits_only_its_token():
    info = root_info()
    address = (socket.inet_ntoa(info[HOST]), int.from_bytes(info[PORT], "little"))
    assert address[0] == "127.0.0.1"
    assert info[TOKEN] != root_info()[TOKEN]
    with contextlib.ExitStack() as stack:
        random = np.random.default_rng(0)
        for junk in [b""] * 200 + [b"GET / HTTP/1.1\r\n\r\n", info[TOKEN][:-1], random.bytes(10_000)]:
            stack.enter_context(socket.create_connection(address, 120)).sendall(junk)
        with socket.create_connection(address, 120) as reset:
            reset.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        forged = bytearray(info)
        forged[TOKEN.stop - 1] ^= 1
        with pytest.raises(AclError, match="no answer from the root") as refusal:
            join(bytes(forged), 1, 0)
        assert refusal.value.status == REMOTE
        assert sum_over(at_once(*(partial(join, info, 2, index) for index in range(2)))) == [2, 2]


@in_shared_process
def test_a_rank_does_not_follow_a_root_onto_the_network_unasked():
    info = bytearray(root_info())
    info[HOST] = bytes(4)  # not the loopback's address, though it too would lead only to this test's root
    with pytest.raises(AclError, match="needs HCCL_IF_IP or HCCL_SOCKET_IFNAME"):
        join(bytes(info), 1, 0)


@isolated()
def test_variables_are_read_as_typed_or_refused_by_name():
    for name, good, bad in [
        ("HCCL_SOCKET_IFNAME", ["=lo", " =LO\r\n", "=missing, lo"], ["=l", "missing", ","]),
        ("HCCL_IF_IP", [" 127.0.0.1\r"], ["127.0.0", "::1", "localhost"]),
        ("HCCL_CONNECT_TIMEOUT", ["7200 "], ["0", "soon"]),
        ("HCCL_EXEC_TIMEOUT", ["0", "2147483647"], ["-1", "1.5"]),
    ]:
        for os.environ[name] in bad:
            with pytest.raises(AclError, match=f"{name} is "):
                root_info()
        for os.environ[name] in good:
            assert socket.inet_ntoa(root_info()[HOST]) == "127.0.0.1"
        del os.environ[name]


def host_program():
    """Its signal handlers, the first instructions of its allocator, and its environment."""
    libc = ctypes.CDLL(None)
    actions = [ctypes.create_string_buffer(256) for _ in range(32)]
    for number, action in enumerate(actions):
        libc.sigaction(number, None, action)
    functions = [libc.malloc, libc.free, libc.mmap, libc.munmap, libc.madvise, libc.brk]
    code = [ctypes.string_at(ctypes.cast(function, c_void_p), 16) for function in functions]
    return [action.raw[:8] for action in actions], code, subprocess.check_output(["env"])


@isolated()
def test_ucx_loads_late_and_takes_nothing_over():
    before = host_program()
    assert ranks_here(1)[0].sum(5) == 5
    assert "libfoothill_uc" not in Path("/proc/self/maps").read_text()
    assert sum_over(ranks_here(2)) == [2, 2]
    loaded = set(re.findall(r"/.*/lib(?:foothill_)?uc[cmpst].*", Path("/proc/self/maps").read_text()))
    assert loaded
    assert [path for path in loaded if not Path(path).is_relative_to(TOOLKIT)] == []
    assert host_program() == before


@isolated()
def test_communicators_that_come_and_go_use_up_nothing():
    def use():
        ranks = ranks_here(2)
        assert sum_over(ranks) == [2, 2]
        for rank in ranks:
            rank.destroy()
        let_roots_end()
        return len(list(Path("/proc/self/fd").iterdir())), Path("/proc/self/maps").read_text().count(
            "/dev/shm"
        )

    first = use()
    assert [use() for _ in range(5)] == [first] * 5


@isolated()
def test_a_forked_child_is_refused_and_harms_nothing():
    ranks = ranks_here(2)
    child = os.fork()
    if child == 0:
        kept = own_sockets()  # which would hide its parent's death from the other ranks
        making, using = map(str, at_once(partial(ranks_here, 2), ranks[0].destroy))
        os._exit(kept != [] or "Spawn it instead" not in making or "not a live" not in using)
    assert os.waitpid(child, 0)[1] == 0
    assert sum_over(ranks) == [2, 2]


@in_shared_process
def test_ranks_agree_on_a_name_unless_they_give_one():
    def facts(comm):
        name, index, size = ctypes.create_string_buffer(128), c_uint32(), c_uint32()
        hccl("GetCommName", comm, name)
        hccl("GetRankId", comm, byref(index))
        hccl("GetRankSize", comm, byref(size))
        return name.value, index.value, size.value

    found = [facts(rank.comm) for rank in ranks_here(2) + ranks_here(1)]
    assert [place for _, *place in found] == [[0, 2], [1, 2], [0, 1]]
    assert found[0][0] == found[1][0] != found[2][0]

    acl.aclrtSetDevice(0)
    for size, named in [(312, True), (32, False)]:
        comm, config = c_void_p(), struct.pack("Q24x280s", size, b"x" * 280)
        hccl("CommInitRootInfoConfig", 1, root_info(), 0, config, byref(comm))
        assert (facts(comm)[0] == b"x" * 127) == named


def test_the_header_is_plain_c_and_all_that_it_declares_exists():
    path = TOOLKIT / "include/hccl/hccl.h"
    strict = ["-std=c99", "-Wall", "-Wpedantic", "-Wstrict-prototypes", "-Werror"]
    subprocess.run(["cc", "-fsyntax-only", "-xc", f"-I{TOOLKIT}/include", *strict, path], check=True)
    declared = re.findall(r"^\w+ (Hccl\w+)\(", path.read_text(), re.MULTILINE)
    assert declared
    assert [name for name in declared if not hasattr(load("hccl"), name)] == []
