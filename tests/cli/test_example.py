import shlex
import subprocess


def test_the_cpp_example_builds_and_runs_without_foothill_run(foothill, pytestconfig):
    flags = shlex.split(foothill("env", "--cflags", "--libs").stdout)
    source = pytestconfig.rootpath / "examples" / "add.cpp"
    subprocess.run(["g++", "-Wall", "-Wextra", "-Werror", source, *flags, "-o", "add"], check=True)
    assert subprocess.check_output("./add", text=True) == "Ascend910B4: 6 12 18 9 15 21\n"
