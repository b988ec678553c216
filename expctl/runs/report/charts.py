"""Line and scatter charts as inline SVG."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from expctl.runs.display.summary import figure
from expctl.runs.report.markup import Html, facts, tag

Point = tuple[float, float]

WIDE, NARROW, HEIGHT = 480, 320, 270
LEFT, MARGIN, TOP, BOTTOM = 56, 14, 10, 228
COLOURS = 8
MOST_POINTS = 400
MOST_DOTS = 40


@dataclass(frozen=True)
class Series:
    """One line, or one set of dots, of a chart."""

    label: str
    points: Sequence[Point]
    colour: int | None = 0
    """The colour's number; None is grey, and stays out of the legend."""
    line: bool = True
    notes: Sequence[str] = ()
    """What hovering over each point says. Default: its coordinates."""
    style: Literal["plain", "fine", "guide"] = "plain"
    """`fine` is for many lines or dots. A `guide` is dashed, to judge the others by."""


@dataclass(frozen=True)
class Axis:
    """A chart's range in one direction, with its labelled ticks."""

    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    logarithmic: bool = False
    legend: Sequence[tuple[str, str]] = ()
    """What the ticks stand for, where there is no room for their names."""

    @classmethod
    def over(cls, values: Sequence[float], *, whole: bool = False, span: float = 100) -> "Axis":
        """An axis for these values; logarithmic if the largest is `span` times the smallest."""
        low, high = min(values), max(values)
        if low > 0 and high / low >= span:
            low, high = math.log10(low), math.log10(high)
            margin = (high - low) / 20
            return cls(low - margin, high + margin, _log_ticks(low - margin, high + margin), True)
        spread = max(high - low, abs(high) * 1e-6) if high > low else abs(high) or 1
        power = 10.0 ** math.floor(math.log10(spread / 5))
        step = next(power * m for m in (1, 2, 5, 10, 20) if spread / (power * m) <= 6)
        step = max(step, 1) if whole else step
        low, high = low - spread / 20, high + spread / 20
        marks = [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return cls(low, high, _labelled(marks))

    @classmethod
    def of_names(cls, names: Sequence[str]) -> "Axis":
        """An axis with name n at position n."""
        every = math.ceil(len(names) / 12)
        legend = []
        if max(map(len, names)) > max(60 * every // len(names), 5):
            legend = [(_letters(place), name) for place, name in enumerate(names)]
        labels = [letters for letters, _ in legend] or names
        return cls(-0.5, len(names) - 0.5, list(enumerate(labels))[::every], legend=legend)

    def place(self, value: float, start: float, end: float) -> float:
        value = math.log10(value) if self.logarithmic else value
        return start + (end - start) * (value - self.low) / (self.high - self.low)


SHARES = Axis(-0.02, 1.02, [(mark / 5, f"{mark / 5:g}") for mark in range(6)])


def _labelled(marks: Sequence[float]) -> list[tuple[float, str]]:
    """The ticks with labels. Large ones are in thousands or millions, to fit beside the chart."""
    largest = max(map(abs, marks), default=0)
    unit, letter = (1e6, "M") if largest >= 1e6 else (1e3, "k") if largest >= 1e5 else (1, "")
    return [(mark, f"{mark / unit:,.8g}{letter if mark else ''}") for mark in marks]


def _letters(number: int) -> str:
    """A to Z, then AA, as a spreadsheet names its columns."""
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def _log_ticks(low: float, high: float) -> list[tuple[float, str]]:
    factors = (1, 2, 5) if high - low < 2 else (1, 3) if high - low < 3.5 else (1,)
    powers = range(math.floor(low), min(math.ceil(high), 307) + 1, math.ceil((high - low) / 7))
    marks = [factor * 10.0**power for power in powers for factor in factors]
    return [(mark, f"{mark:g}") for mark in marks if mark and low <= math.log10(mark) <= high]


def drawable(value: object) -> bool:
    return isinstance(value, int | float) and (value == 0 or 1e-300 < abs(value) < 1e300)


def chart(
    title: str,
    x_name: str,
    series: Sequence[Series],
    x_axis: Axis | None = None,
    *,
    y_axis: Axis | None = None,
    y_name: str = "",
    width: int = WIDE,
) -> Html:
    """A chart with the first series on top, or nothing without points. By default x counts."""
    series = [one for one in series if one.points]
    if not series:
        return Html()
    xs, ys = zip(*(point for one in series for point in one.points), strict=True)
    x, y = x_axis or Axis.over(xs, whole=True, span=math.inf), y_axis or Axis.over(ys)
    right = width - MARGIN
    drawn = [_draw(one, x, y, right) for one in reversed(series)]
    names = (
        tag("text.middle", x_name, x=(LEFT + right) // 2, y=HEIGHT - 4),
        tag("text.middle", y_name, x=-(TOP + BOTTOM) // 2, y=10, transform="rotate(-90)"),
    )
    box = f"0 0 {width} {HEIGHT}"
    picture = tag(
        "svg.chart", _grid(x, y, right), names, drawn, viewBox=box, role="img", aria_label=title
    )
    named = {one.label: _colour(one) for one in series if one.colour is not None and one.label}
    keys = [tag(f"span.key.{colour}", label) for label, colour in named.items()]
    scale = tag("small", " log scale") if y.logarithmic else None
    legend = facts(x.legend) if x.legend else None
    return tag("figure", tag("figcaption", tag("b", title, scale), keys), picture, legend)


def _colour(series: Series) -> str:
    return "grey" if series.colour is None else f"c{series.colour % COLOURS}"


def _grid(x: Axis, y: Axis, right: int) -> Iterator[Html]:
    for value, text in y.ticks:
        level = y.place(value, BOTTOM, TOP)
        yield tag("line.grid", x1=LEFT, x2=right, y1=level, y2=level)
        yield tag("text.end", text, x=LEFT - 8, y=level + 4)
    yield tag("line.axis", x1=LEFT, x2=right, y1=BOTTOM, y2=BOTTOM)
    for value, text in x.ticks:
        across = x.place(value, LEFT, right)
        yield tag("line.axis", x1=across, x2=across, y1=BOTTOM, y2=BOTTOM + 4)
        yield tag("text.middle", text, x=across, y=BOTTOM + 18)


def _draw(series: Series, x: Axis, y: Axis, right: int) -> Html:
    points = list(_thinned(series.points)) if series.line else series.points
    placed = [(x.place(a, LEFT, right), y.place(b, BOTTOM, TOP)) for a, b in points]
    parts, is_plain = [], series.style == "plain"
    if series.line:
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in placed)
        parts.append(tag("polyline", tag("title", series.label), points=path))
    if not series.line and not is_plain:
        parts += [tag("circle", cx=a, cy=b, r=2.2) for a, b in placed]
    elif not series.line or (
        is_plain and len(points) <= (1 if series.colour is None else MOST_DOTS)
    ):
        notes = series.notes or [f"{series.label}, {a:g}: {figure(b)}" for a, b in points]
        parts += [
            tag("circle", tag("title", note), cx=a, cy=b, r=2.5 if series.line else 4.5)
            for (a, b), note in zip(placed, notes, strict=True)
        ]
    return tag(f"g.{_colour(series)}.{series.style}", parts)


def _thinned(points: Sequence[Point]) -> Iterable[Point]:
    """The ends, and the lowest and highest of each stretch, so that no spike is lost."""
    if len(points) <= MOST_POINTS:
        return points
    size = math.ceil(2 * len(points) / MOST_POINTS)
    stretches = [points[start : start + size] for start in range(0, len(points), size)]
    extremes = {pick(part, key=lambda p: p[1]) for part in stretches for pick in (min, max)}
    return sorted({points[0], points[-1], *extremes})
