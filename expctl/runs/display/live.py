"""The live view on a terminal. Training only notes numbers; a thread draws them."""

import logging
import math
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from expctl.core.progress import Advance, Show, printable, showing_bars, showing_text
from expctl.runs.display import markers
from expctl.runs.display.summary import Grid, duration, figure
from expctl.runs.display.terminal import STATUS_STYLES, rich_table
from expctl.runs.monitor import Monitor
from expctl.runs.training_results import EpochResult

SPARKS = "▁▂▃▄▅▆▇█"
BAR_WIDTH = 30


@dataclass(eq=False)
class _Bar:
    """One progress bar."""

    description: str
    total: float
    done: float = 0

    def advance(self, amount: float) -> None:
        self.done += amount


class LiveView(Monitor):
    """Overall and epoch bars, time left, samples a second and the latest metrics."""

    def __init__(self, screen: TextIO, count: markers.EpochCount, verbose: bool) -> None:
        self._console = Console(file=screen, highlight=False, markup=False, emoji=False)
        self._count = count
        self._verbose = verbose
        self._spinner = Spinner("dots", style="cyan")
        self._title = "starting"
        self._bars: list[_Bar] = []
        self._spell: Callable[[], str] | None = None
        self._step: tuple[int, float, Mapping[str, float]] | None = None
        self._epochs: Sequence[EpochResult] = ()
        self._samples = 0
        self._marks: deque[tuple[float, int, float]] = deque(maxlen=240)
        """Recent (time, samples, epochs done), some tenths of a second apart."""
        self._live = Live(
            console=self._console,
            get_renderable=self._draw,
            refresh_per_second=5,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            redirect_stderr=False,
        )

    @contextmanager
    def showing(self) -> Iterator[None]:
        with self._live, showing_bars(self._bar), showing_text(self._text):
            yield

    def echo(self, record: logging.LogRecord, text: str) -> None:
        """Print a log line above the view, unless the view says the same."""
        if self._verbose or not hasattr(record, "routine"):
            style = "yellow" if record.levelno >= logging.WARNING else None
            self._console.print(text, style=style, soft_wrap=True)

    def conclude(self, grids: Sequence[Grid], status: str, seconds: float, folder: Path) -> None:
        self._live.stop()
        for grid in grids:
            self._console.print("", rich_table(grid))
        ending = (status, f"bold {STATUS_STYLES[status]}"), f" after {duration(seconds)}: {folder}"
        self._console.print(Text.assemble("\n", *ending), soft_wrap=True)

    def command_began(self, command: str, action: str) -> None:
        self._title = command if command == action else f"{command} ({action})"
        self._step = None

    def training_began(self, max_epochs: int, epochs: Sequence[EpochResult]) -> None:
        self._epochs = epochs
        self._step = min(len(epochs) + 1, max_epochs), 0, {}
        self._marks.clear()

    def stepped(
        self, epoch: int, fraction: float, samples: int, metrics: Mapping[str, float]
    ) -> None:
        self._step = epoch, fraction, metrics
        self._samples += samples
        now = monotonic()
        if not self._marks or now - self._marks[-1][0] > 0.25:
            self._marks.append((now, self._samples, self._count.done))

    def epoch_ended(self, epochs: Sequence[EpochResult]) -> None:
        self._epochs = epochs

    @contextmanager
    def _bar(self, description: str, total: float) -> Iterator[Advance]:
        bar = _Bar(description, total)
        self._bars.append(bar)
        try:
            yield bar.advance
        finally:
            self._bars.remove(bar)

    @contextmanager
    def _text(self) -> Iterator[Show]:
        def show(spell: Callable[[], str]) -> None:
            self._spell = spell

        try:
            yield show
        finally:
            self._spell = None

    def _draw(self) -> RenderableType:
        self._spinner.update(text=Text(self._title, "bold"))
        rows = Table.grid(padding=(0, 2))
        for _ in range(3):
            rows.add_column(no_wrap=True)
        if step := self._step:
            self._draw_training(rows, *step)
        for bar in list(self._bars):
            _add_bar(rows, bar.description, bar.done, bar.total)
        return Group(self._spinner, rows, *self._last_lines())

    def _last_lines(self) -> list[Text]:
        """As much of the end of a growing text as the screen has room for."""
        if (spell := self._spell) is None:
            return []
        width, height = self._console.size
        text = Text(printable(spell()[-width * height :]))
        return list(text.wrap(self._console, width))[-max(height - 4, 1) :]

    def _draw_training(
        self, rows: Table, epoch: int, fraction: float, metrics: Mapping[str, float]
    ) -> None:
        count, epochs = self._count, list(self._epochs)
        speed, left = self._pace()
        _add_bar(rows, "overall", count.done, count.total, left)
        _add_bar(rows, f"epoch {epoch}/{count.max_epochs}", fraction, 1, speed)
        validation = (epochs[-1].validation if epochs else None) or {}
        for node, value in metrics.items():
            text = Text(f"{figure(value):<9}", "bold")
            if node in validation:
                text.append(f" validation {figure(validation[node])}", "not bold")
            spark = Text(_sparkline([epoch.metrics for epoch in epochs], node), "cyan")
            rows.add_row(Text(f"  {node}"), spark, text)
        for node in (node for node in validation if node not in metrics):
            text = Text(f"{'':<9} validation {figure(validation[node])}")
            spark = Text(_sparkline([epoch.validation or {} for epoch in epochs], node), "cyan")
            rows.add_row(Text(f"  {node}"), spark, text)

    def _pace(self) -> tuple[str, str]:
        """Speed and time left, from the recent past, so without the time spent compiling."""
        marks = list(self._marks)
        if len(marks) < 2:
            return "", ""
        seconds, samples, epochs = (b - a for a, b in zip(marks[0], marks[-1], strict=True))
        left = (self._count.total - self._count.done) * seconds / epochs if epochs > 0 else None
        return f"{figure(samples / seconds)} samples/s", f"{duration(left)} left" if left else ""


def _add_bar(rows: Table, title: str, done: float, total: float, note: str = "") -> None:
    share = min(done / total, 1) if total else 0
    bar = ProgressBar(1, share, BAR_WIDTH, complete_style="cyan", finished_style="cyan")
    rows.add_row(Text(f"  {title}"), bar, Text(f"{share:4.0%}  {note}"))


def _sparkline(epochs: Sequence[Mapping[str, float]], node: str) -> str:
    shown = epochs[:: math.ceil(len(epochs) / BAR_WIDTH) or 1]
    values = [v for row in shown if math.isfinite(v := row.get(node) or 0)]
    low, high = min(values, default=0), max(values, default=0)
    return "".join(SPARKS[round((value - low) / (high - low or 1) * 7)] for value in values)
