"""Line and scatter charts as inline SVG."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from expctl.runs.display.summary import figure
from expctl.runs.report.markup import Html, tag

Point = tuple[float, float]

WIDTH, HEIGHT = 480, 270
LEFT, RIGHT, TOP, BOTTOM = 56, 466, 10, 228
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


@dataclass(frozen=True)
class Axis:
    """A chart's range in one direction, with its labelled ticks."""

    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    logarithmic: bool = False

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
        return cls(low, high, [(mark, f"{mark:,.8g}") for mark in marks])

    @classmethod
    def of_names(cls, names: Sequence[str]) -> "Axis":
        """An axis with name n at position n."""
        every = math.ceil(len(names) / 12)
        room = max(60 * every // len(names), 5)
        labels = [name if len(name) <= room else f"{name[: room - 1]}…" for name in names]
        return cls(-0.5, len(names) - 0.5, list(enumerate(labels))[::every])

    def place(self, value: float, start: float, end: float) -> float:
        value = math.log10(value) if self.logarithmic else value
        return start + (end - start) * (value - self.low) / (self.high - self.low)


def _log_ticks(low: float, high: float) -> list[tuple[float, str]]:
    factors = (1, 2, 5) if high - low < 2 else (1, 3) if high - low < 3.5 else (1,)
    powers = range(math.floor(low), min(math.ceil(high), 307) + 1, math.ceil((high - low) / 7))
    marks = [factor * 10.0**power for power in powers for factor in factors]
    return [(mark, f"{mark:g}") for mark in marks if mark and low <= math.log10(mark) <= high]


def drawable(value: object) -> bool:
    return isinstance(value, int | float) and (value == 0 or 1e-300 < abs(value) < 1e300)


def chart(title: str, x_name: str, series: Sequence[Series], x_axis: Axis | None = None) -> Html:
    """A chart with the first series on top, or nothing without points. By default x counts."""
    series = [one for one in series if one.points]
    if not series:
        return Html()
    xs, ys = zip(*(point for one in series for point in one.points), strict=True)
    x, y = x_axis or Axis.over(xs, whole=True, span=math.inf), Axis.over(ys)
    drawn = [_draw(one, x, y) for one in reversed(series)]
    name = tag("text.middle", x_name, x=(LEFT + RIGHT) // 2, y=HEIGHT - 4)
    box = f"0 0 {WIDTH} {HEIGHT}"
    picture = tag("svg.chart", _grid(x, y), name, drawn, viewBox=box, role="img", aria_label=title)
    named = [one for one in series if one.colour is not None and one.label]
    legend = [tag(f"span.key.{_colour(one)}", one.label) for one in named]
    scale = tag("small", " log scale") if y.logarithmic else None
    return tag("figure", tag("figcaption", tag("b", title, scale), legend), picture)


def _colour(series: Series) -> str:
    return "grey" if series.colour is None else f"c{series.colour % COLOURS}"


def _grid(x: Axis, y: Axis) -> Iterator[Html]:
    for value, text in y.ticks:
        level = y.place(value, BOTTOM, TOP)
        yield tag("line.grid", x1=LEFT, x2=RIGHT, y1=level, y2=level)
        yield tag("text.end", text, x=LEFT - 8, y=level + 4)
    yield tag("line.axis", x1=LEFT, x2=RIGHT, y1=BOTTOM, y2=BOTTOM)
    for value, text in x.ticks:
        across = x.place(value, LEFT, RIGHT)
        yield tag("line.axis", x1=across, x2=across, y1=BOTTOM, y2=BOTTOM + 4)
        yield tag("text.middle", text, x=across, y=BOTTOM + 18)


def _draw(series: Series, x: Axis, y: Axis) -> Html:
    points = list(_thinned(series.points)) if series.line else series.points
    placed = [(x.place(a, LEFT, RIGHT), y.place(b, BOTTOM, TOP)) for a, b in points]
    parts = []
    if series.line:
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in placed)
        parts.append(tag("polyline", tag("title", series.label), points=path))
    if not series.line or len(points) <= (1 if series.colour is None else MOST_DOTS):
        notes = series.notes or [f"{series.label}, {a:g}: {figure(b)}" for a, b in points]
        parts += [
            tag("circle", tag("title", note), cx=a, cy=b, r=2.5 if series.line else 4.5)
            for (a, b), note in zip(placed, notes, strict=True)
        ]
    return tag(f"g.{_colour(series)}", parts)


def _thinned(points: Sequence[Point]) -> Iterable[Point]:
    """The ends, and the lowest and highest of each stretch, so that no spike is lost."""
    if len(points) <= MOST_POINTS:
        return points
    size = math.ceil(2 * len(points) / MOST_POINTS)
    stretches = [points[start : start + size] for start in range(0, len(points), size)]
    extremes = {pick(part, key=lambda p: p[1]) for part in stretches for pick in (min, max)}
    return sorted({points[0], points[-1], *extremes})
