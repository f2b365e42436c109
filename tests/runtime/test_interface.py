"""The public headers against the libraries."""

import ctypes
import importlib.util
import re
import subprocess
from pathlib import Path

import pytest

from foothill.environment import TOOLKIT

HEADERS = ["acl.h", "acl_base.h", "acl_mdl.h", "acl_prof.h", "acl_rt.h", "acl_rt_allocator.h"]
NOT_BUILT = 561000

# torch_npu takes the presence of any of these as support for a feature.
SWITCHES = {
    "ascendcl": ["aclrtGetErrorVerbose", "aclrtRepairError"],
    "hccl": [
        "HcclCommInitClusterInfoConfig",
        "HcclCommWorkingDevNicSet",
        "HcclCreateSubCommConfig",
        "HcclCommInitRootInfoScalable",
        "HcclGetRootInfoScalable",
    ],
    "opapi": ["aclnnSilentCheck", "aclnnSilentCheckV2"],
}
# It goes on without the first few, and says nothing. The rest are its own labels.
NOT_NEEDED = re.compile(
    r"aclprof(GetSupportedFeatures|MarkEx|RegisterDeviceCallback|Warmup)"
    r"|[HL]cclAll(gather|reduce)|HcclCommList|HcclReduceScatterBase|LcclCommInit|\w+(_SendRecv|Face)$"
)


@pytest.fixture
def acl():
    return ctypes.CDLL(TOOLKIT / "lib64/libascendcl.so")


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_is_plain_c_and_all_that_it_declares_exists(acl, header):
    path = TOOLKIT / "include/acl" / header
    strict = ["-std=c99", "-Wall", "-Wpedantic", "-Wstrict-prototypes", "-Werror"]
    subprocess.run(["cc", "-fsyntax-only", "-xc", f"-I{TOOLKIT}/include", *strict, path], check=True)
    declared = re.findall(r"^\w[\w *]* (acl\w+)\(", path.read_text(), re.MULTILINE)
    assert declared
    assert [name for name in declared if not hasattr(acl, name)] == []


@pytest.mark.parametrize("library", SWITCHES)
def test_no_export_switches_on_an_unbuilt_feature(library):
    loaded = ctypes.CDLL(TOOLKIT / f"lib64/lib{library}.so")
    assert [name for name in SWITCHES[library] if hasattr(loaded, name)] == []


def test_torch_npu_finds_every_function_that_it_looks_up():
    binary = Path(importlib.util.find_spec("torch_npu").origin).with_name("lib") / "libtorch_npu.so"
    pattern = rb"(?<=\0)(?:aclrt|aclmdl|aclsk|aclprof|Hccl|Lccl|Lcal)[A-Z]\w+(?=\0)"
    strings = {name.decode() for name in re.findall(pattern, binary.read_bytes())}
    assert len(strings) > 150
    names = ("ascendcl", "ascendsk", "hccl", "lcal")
    libraries = [ctypes.CDLL(TOOLKIT / f"lib64/lib{name}.so") for name in names]
    missing = {name for name in strings if not any(hasattr(library, name) for library in libraries)}
    switches = {name for names in SWITCHES.values() for name in names}
    assert sorted(name for name in missing - switches if not NOT_NEEDED.match(name)) == []


def test_a_call_that_only_exists_for_the_linker_fails_by_name(acl):
    acl.aclGetRecentErrMsg.restype = ctypes.c_char_p
    binary = ctypes.c_void_p()
    assert acl.rtDevBinaryRegister(b"for a card", ctypes.byref(binary)) == 0
    assert acl.rtFunctionRegister(binary, b"stub", b"name", b"name", 0) == 0
    assert acl.rtKernelLaunch() == NOT_BUILT
    assert b"rtKernelLaunch: Running a device binary is not built in Foothill" in acl.aclGetRecentErrMsg()
