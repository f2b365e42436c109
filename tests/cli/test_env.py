import shlex
import subprocess

import pytest

NAMES = ["ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_OPP_PATH", "PATH", "LD_LIBRARY_PATH"]


def variables_after(script):
    shown = subprocess.check_output(["bash", "-euc", f"{script}\nprintenv {' '.join(NAMES)}"], text=True)
    return dict(zip(NAMES, shown.splitlines(), strict=True))


@pytest.mark.parametrize("others", [None, "", "/opt/one:/opt/two words"])
def test_run_env_and_set_env_agree(site, monkeypatch, others):
    if others is not None:
        monkeypatch.setenv("LD_LIBRARY_PATH", others)
    exported = variables_after(site.foothill("env").stdout)
    assert exported["ASCEND_HOME_PATH"] == str(site.toolkit)
    # An empty entry would mean the current folder.
    assert exported["LD_LIBRARY_PATH"] == f"{site.toolkit}/latest/../lib64:{site.toolkit}/lib64" + (
        f":{others}" if others else ""
    )
    assert site.foothill("run", "printenv", *NAMES).stdout.splitlines() == list(exported.values())
    source = f"source {shlex.quote(str(site.toolkit / 'set_env.sh'))}\n"
    assert variables_after(source * 2) == exported


def test_exports_are_idempotent(foothill, monkeypatch):
    first = foothill("env").stdout
    for name, value in variables_after(first).items():
        monkeypatch.setenv(name, value)
    assert foothill("env").stdout == first


def test_flags_survive_a_shell(site):
    def words(*options):
        flags = site.foothill("env", *options).stdout
        return subprocess.check_output(["sh", "-c", f"printf '%s\\n' {flags}"], text=True).splitlines()

    cflags, libs = words("--cflags"), words("--libs")
    assert cflags == [f"-I{site.toolkit}/include{folder}" for folder in ("", "/aclnn", "/aclnnop", "/level0")]
    assert {f"-Wl,-rpath,{site.toolkit}/lib64", "-Wl,-Bsymbolic-functions", "-lascendcl"} <= set(libs)
    assert words("--libs", "--cflags") == cflags + libs
