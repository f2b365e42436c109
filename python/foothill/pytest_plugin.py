"""`pytest --foothill`. pytest loads this wherever Foothill is installed, so it is inert until asked."""

import pytest

OPTIONS = {
    "chip": ("NAME", "the chip to be, such as 910B4 (the default), 310P or A3"),
    "devices": ("COUNT", "how many devices there are"),
    "memory": ("SIZE", "each device's memory, such as 512M"),
    "checks": ("NAMES", "the checks to run, such as race,nan or all; 0 for none"),
    "suppress": ("FILE", "mute the findings that this TOML file lists"),
}


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("foothill", "Foothill, an Ascend NPU on the CPU")
    group.addoption("--foothill", action="store_true", help="run on Foothill; a finding fails its test")
    for name, (metavar, meaning) in OPTIONS.items():
        group.addoption(f"--foothill-{name}", metavar=metavar, help=f"{meaning}. Implies --foothill")


@pytest.hookimpl(tryfirst=True)  # a conftest.py may import torch
def pytest_load_initial_conftests(early_config: "pytest.Config") -> None:
    given = early_config.known_args_namespace
    options = {name: getattr(given, f"foothill_{name}") for name in OPTIONS}
    if given.foothill or any(value is not None for value in options.values()):
        from foothill.pytest_checks import FoothillPlugin

        early_config.pluginmanager.register(FoothillPlugin(**options), "foothill-checks")
