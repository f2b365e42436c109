"""Each parser of ours, with samples of its input. A parser must give a sound result or a proper refusal."""

import contextlib
import ctypes
import functools
import json
import os
import re
import socket
import struct
import threading
from collections import Counter
from pathlib import Path

import click

from foothill import findings, journal, matrix, report, suppressions, trace
from harness.library import INTERNAL, acl, load

PARSERS = {}  # by name: the function, its samples, and whether each case needs a process of its own


def parser(*samples, reads_once=False):
    def add(function, name=None):
        encoded = [sample if isinstance(sample, bytes) else sample.encode() for sample in samples]
        PARSERS[name or function.__name__] = (function, encoded, reads_once)
        return function

    return add


def as_argument(text):
    """No variable or argument of a command can hold a zero byte."""
    return text.replace(b"\0", b"")


def folded(text):
    return b"".join(text.split()).lower()


def written(text, name="input"):
    Path(name).write_bytes(text)
    return Path(name)


def described(function, *arguments):
    call = load("foothill")[function]
    call.restype = ctypes.c_char_p
    return json.loads(call(*arguments))


def size_in(text):
    number, unit = re.fullmatch(rb"(.*?)(?:([kmgt])i?)?b?", folded(text)).groups()
    return int(float(number) * 1024 ** b" kmgt".index(unit or b" "))


def read_setting(variable, field, meaning, text):
    os.environb[variable.encode()] = text = as_argument(text)
    description = described("foothill_describe")
    if "error" in description:
        assert description["error"].startswith(f"{variable} is "), description
    elif field and folded(text):
        assert description["settings"][field] == meaning(text), description
    assert (acl.aclInit(None) == 0) == ("error" not in description)


def number_in(text):
    return int(folded(text).lstrip(b"0"))


for variable, field, meaning, samples in [
    ("FOOTHILL_DEVICES", "devices", number_in, ["2", " 16 "]),
    ("FOOTHILL_MEMORY", "memory_bytes", size_in, ["512M", "1.5 GiB", "16t", "4096"]),
    ("FOOTHILL_ISA", None, None, ["avx2", "Baseline"]),
    ("FOOTHILL_CHECK", None, None, ["1", "race,nan", "host_access, uninitialized"]),
    ("ASCEND_GLOBAL_LOG_LEVEL", None, None, ["3"]),
]:
    parser(*samples, reads_once=True)(functools.partial(read_setting, variable, field, meaning), variable)


@parser("910B4", "Ascend910_9382", "a3", "310p")
def chip_names(text):
    description = described("foothill_describe_chip", as_argument(text))
    assert "error" in description or description["name"] in described("foothill_describe")["chips"]


@parser("0", "0,1,2", "1,3", "2,1")
def visible_devices(text):
    os.environb.update({b"FOOTHILL_DEVICES": b"4", b"ASCEND_RT_VISIBLE_DEVICES": as_argument(text)})
    assert 0 <= described("foothill_describe")["settings"]["visible_devices"] <= min(4, text.count(b",") + 1)


@parser(
    '{"defaultDevice": {"default_device": "0"}}', '{"a": [1.5, null], "defaultDevice": {"default_device": 1}}'
)
def configuration_file(text):
    status = acl.aclInit(bytes(written(text)))
    assert status == 0 or (status != INTERNAL and b"'input'" in acl.aclGetRecentErrMsg())
    load("ascendcl").aclFinalize()


@parser("lo", "=lo,eth0", "^docker,veth", "127.0.0.1")
def network_variables(text):
    """The timeout is read last and is malformed, so that nothing ever listens."""
    for variable in (b"HCCL_SOCKET_IFNAME", b"HCCL_IF_IP", b"HCCL_CONNECT_TIMEOUT"):
        os.environb.update({variable: as_argument(text), b"HCCL_EXEC_TIMEOUT": b"never"})
        assert load("hccl").HcclGetRootInfo(ctypes.create_string_buffer(8192)) != 0
        assert re.search(b"(%s|HCCL_EXEC_TIMEOUT) is '" % variable, acl.aclGetRecentErrMsg())
        del os.environb[variable]


@functools.cache
def mock_root():
    """A socket of ours on the loopback interface, and root info that leads to it."""
    for variable in ("HCCL_IF_IP", "HCCL_SOCKET_IFNAME"):
        os.environ.pop(variable, None)
    os.environ["HCCL_CONNECT_TIMEOUT"] = "1"
    server, info = socket.create_server(("127.0.0.1", 0)), ctypes.create_string_buffer(8192)
    acl.aclrtSetDevice(0)
    assert load("hccl").HcclGetRootInfo(info) == 0
    assert info[56:60] == socket.inet_aton("127.0.0.1")
    info[60:64] = struct.pack("I", server.getsockname()[1])
    return server, info


def frame(topic, status, body):
    return struct.pack("IiQ", topic, status, len(body)) + body


@parser(frame(4, 507046, b"Rank 1 did not join."), frame(4, 0, b"x"), frame(0, 0, bytes(40)))
def messages_between_ranks(text):
    """Rank 0 calls on no other rank, whatever addresses it is told."""
    server, info = mock_root()

    def answer():
        with server.accept()[0] as link, contextlib.suppress(ConnectionError):
            link.recv(4096)
            link.sendall(text)

    (root := threading.Thread(target=answer)).start()
    assert load("hccl").HcclCommInitRootInfo(2, info, 0, ctypes.byref(ctypes.c_void_p())) != 0
    assert acl.aclGetRecentErrMsg()
    root.join()


FINDING = findings.Finding("race", "A race.", "aclnnAdd", "self", (2, 3), f"/{'a' * 60}/train.py:12")


@parser(
    'format = 1\n[[suppress]]\ncheck = "race"\nwhere = "*a*/train.py:12"\nreason = "known"\n',
    "Format = '1'\nsuppress = [{check = 'race', where = 'a*.py : 12', operator = 'add'}]",
)
def suppression_file(text):
    with contextlib.suppress(suppressions.SuppressionError):
        suppressions.matched(suppressions.load(written(text)), Counter([FINDING]))


USE = {"operator": "aclnnAdd", "argument": "self", "shape": [2, 3], "where": "/etc/os-release:1"}
RECORDS = [
    {"kind": "calls", "operator": "aclnnAdd", "count": 3},
    {"kind": "peak_memory", "bytes": 4096},
    {"kind": "use", **USE, "dtype": "DT_UINT16", "family": "910B", "count": 1},
    {
        "kind": "finding",
        "check": "race",
        "message": "A.",
        **USE,
        "other": {"what": "read", **USE},
        "count": 2,
    },
]


@parser(*(json.dumps(record) + "\n" for record in RECORDS))
def journal_file(text):
    written(text, "1-mutated.jsonl")
    with contextlib.suppress(click.ClickException):
        merged = journal.read(Path())
        assert findings.describe_all(merged.findings).replace("\n", "").isprintable()
        json.loads(report.as_json("Ascend910B4", merged, Counter(), True))


@parser('{"ph":"B","name":"a,"},\n{"ph":"E"},\n')
def trace_file(text):
    """Writers append whole lines, and the last may be torn anywhere."""
    with trace.shared_file(Path("trace.json")), Path("trace.json").open("ab") as file:
        lines = b"".join(json.dumps(line.decode("latin-1")).encode() + b",\n" for line in text.split(b"\n"))
        file.write(torn := lines[: len(text)])
    assert len(json.loads(Path("trace.json").read_bytes())) == torn.count(b"\n")


@parser("torch.nn.functional.layer_norm", "aclnnAbsGetWorkspaceSize", "abs_")
def operator_names(text):
    typed = os.fsdecode(as_argument(text))[:200]
    assert set(matrix.find(typed) or matrix.suggestions(typed)) <= set(matrix.operator_names())
