import os
import re
import subprocess

from foothill.environment import LIBRARIES

SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+))\.so\.\d")


def output(*command):
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})


def test_the_libraries_need_only_each_other_and_the_system():
    libraries = {library.name: output("readelf", "--dynamic", library) for library in LIBRARIES.glob("*.so")}
    assert "libfoothill.so" in libraries
    for name, entries in libraries.items():
        assert re.findall(r"soname: \[(.*)\]", entries) == [name]
        assert set(re.findall(r"r(?:un)?path: \[(.*)\]", entries)) <= {"$ORIGIN"}, name
        for needed in re.findall(r"Shared library: \[(.*)\]", entries):
            assert needed in libraries or SYSTEM_LIBRARY.fullmatch(needed), name


def test_onednn_has_no_symbol_that_pytorchs_copy_could_replace():
    names = output("nm", "-D", "--defined-only", "-j", LIBRARIES / "libfoothill_dnnl.so").split()
    assert "dnnl_sgemm" in names
    assert [name for name in names if not name.startswith(("dnnl_", "foothill_"))] == []


def test_ucc_and_ucx_share_no_symbol_with_another_copy():
    files = [*LIBRARIES.glob("libfoothill_uc?.so"), *LIBRARIES.glob("uc[cx]/*")]
    assert len(files) == 10
    assert (
        re.findall(r"^uc[cmpst]_\w+", output("nm", "-D", "--undefined-only", "-j", *files), re.MULTILINE)
        == []
    )
    for needed in re.findall(r"Shared library: \[(.*)\]", output("readelf", "--dynamic", *files)):
        assert needed.startswith("libfoothill_") or SYSTEM_LIBRARY.fullmatch(needed)


def test_the_bundled_libraries_read_only_variables_that_are_meant_for_them():
    files = [
        *LIBRARIES.glob("libfoothill_uc?.so"),
        *LIBRARIES.glob("uc[cx]/*"),
        LIBRARIES / "libfoothill_dnnl.so",
    ]
    names = output("nm", "-D", "--undefined-only", "-j", *files).split()
    assert {name.partition("@")[0] for name in names if "getenv" in name} == {"foothill_getenv"}
