"""The public headers against the libraries."""

import ctypes
import re
import subprocess

import pytest

from foothill.environment import TOOLKIT

HEADERS = ["acl.h", "acl_base.h", "acl_mdl.h", "acl_prof.h", "acl_rt.h"]
NOT_BUILT = 561000

# torch_npu takes the presence of any of these as support for a feature.
SWITCHES = [
    "aclrtIpcGetEventHandle",
    "aclrtMallocHostWithCfg",
    "aclrtMemcpyAsyncWithCondition",
    "aclrtMemcpyBatch",
    "aclrtPointerGetAttributes",
]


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


def test_no_export_switches_on_an_unbuilt_feature(acl):
    assert [name for name in SWITCHES if hasattr(acl, name)] == []


def test_a_call_that_only_exists_for_the_linker_fails_by_name(acl):
    acl.aclGetRecentErrMsg.restype = ctypes.c_char_p
    binary = ctypes.c_void_p()
    assert acl.rtDevBinaryRegister(b"for a card", ctypes.byref(binary)) == 0
    assert acl.rtFunctionRegister(binary, b"stub", b"name", b"name", 0) == 0
    assert acl.rtKernelLaunch() == NOT_BUILT
    assert b"rtKernelLaunch: Running a device binary is not built in Foothill" in acl.aclGetRecentErrMsg()
