"""The demo's five operators, beside PyTorch's CPU back end."""

from statistics import geometric_mean

from rich.console import Console

from bench._verdict import verdict
from foothill.demo.speed.operators import CASES
from foothill.demo.speed.results import measure, table_of

ROUNDS = 7
SPEEDUPS = {
    "layer-norm backward": 3,
    "pad": 1.4,
    "narrow slice": 2,
    "prefill scatter": 1.2,
    "preprocess": 3.5,
}
LONG_ROW_SHARE = 0.8


def _report(console: Console, name: str, figures: list[float], target: float, form: str) -> None:
    if figures:
        mean = geometric_mean(figures)
        console.print(
            f" {name:<22}{form.format(mean):>6}   target {form.format(target):<6}{verdict(mean >= target)}"
        )


def run(console: Console, only: str) -> bool:
    cases = [case for case in CASES if only in f"{case.operator} {case.label}"]
    with console.status("Measuring", refresh_per_second=1):
        results = [measure(case, dtype, ROUNDS) for case in cases for dtype in case.dtypes]
    console.print(table_of(results))
    console.print("Geometric means")
    for operator, target in SPEEDUPS.items():
        speedups = [result.speedup for result in results if result.case.operator == operator]
        _report(console, operator, speedups, target, "{:.2f}x")
    shares = [result.share_of_ceiling for result in results if result.case.long_rows]
    _report(console, "long rows, of a copy", shares, LONG_ROW_SHARE, "{:.0%}")
    return all(result.is_right for result in results)
