"""The chart of the models' speeds, as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from foothill.demo.speed.timing import describe_machine

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 190, 60, 64, 26
BLUE, INK = "#2a7ab0", "#222"


@dataclass(frozen=True)
class Bar:
    label: str
    speed: float


def svg(bars: Sequence[Bar]) -> str:
    bottom = TOP + ROW * len(bars)
    unit = (WIDTH - LEFT - RIGHT) / max(1, *(bar.speed for bar in bars))
    style = "font: 13px sans-serif"
    root = Element(
        "svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {bottom + 30}", style=style
    )

    def box(x: float, y: float, width: float, height: float, fill: str) -> None:
        SubElement(root, "rect", x=f"{x:.0f}", y=f"{y}", width=f"{width:.0f}", height=f"{height}", fill=fill)

    def text(x: float, y: float, words: str) -> None:
        SubElement(root, "text", x=f"{x:.0f}", y=f"{y}", fill=INK).text = words

    box(0, 0, WIDTH, bottom + 30, "#fff")
    text(10, 22, "Speed over PyTorch's CPU back end")
    text(10, 42, describe_machine())
    for row, bar in enumerate(bars):
        y = TOP + ROW * row
        text(10, y + 14, bar.label)
        box(LEFT, y + 1, bar.speed * unit, 18, BLUE)
        text(LEFT + bar.speed * unit + 8, y + 14, f"{bar.speed:.2f}x")
    box(LEFT + unit, TOP - 6, 1, bottom - TOP + 12, "#888")
    text(LEFT + unit - 24, bottom + 20, "PyTorch")
    indent(root)
    return tostring(root, encoding="unicode") + "\n"
