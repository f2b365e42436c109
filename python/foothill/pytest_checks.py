"""Fails the test, fixture or module that causes a finding. Each xdist worker keeps a journal of its own."""

from collections import Counter
from collections.abc import Generator

import click
import pytest

from foothill import checking, session
from foothill.findings import describe_all
from foothill.settings import read_settings


class FoothillPlugin:
    def __init__(
        self,
        chip: str | None,
        devices: str | None,
        memory: str | None,
        checks: str | None,
        suppress: str | None,
    ) -> None:
        try:
            checking.ask_for_checks(checks)
            session.activate(chip, devices, memory)
            self._checks = session.Checks(suppress) if checking.is_checking() else None
        except click.ClickException as error:
            raise pytest.UsageError(f"--foothill: {error.message}") from error

    def _judge(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        found = self._checks.news() if self._checks else Counter()
        if not found:
            return
        if report.failed or not any(finding.is_fault for finding in found):
            report.sections.append(("Foothill's findings", describe_all(found)))
        else:
            report.outcome = "failed"
            report.longrepr = describe_all(found)
            vars(report).pop("wasxfail", None)

    def pytest_report_header(self) -> str:
        settings = read_settings()
        checks = "on" if self._checks else "off"
        return f"foothill: {settings.visible_devices} x {settings.chip}, checks {checks}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        yield
        session.wait_for_device()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._judge(report)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._judge(report)
        return report
