"""What a run shows: a live view on a terminal, plain lines in a pipe, or nothing."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from expctl.core.settings import Settings
from expctl.runs.display import markers
from expctl.runs.display.log import RunLog, write_line
from expctl.runs.display.summary import duration, profile_grid, results_grid

if TYPE_CHECKING:
    from expctl.runs.display.live import LiveView


class Screen:
    """Shows how a run ended: in the log, and in the live view if there is one."""

    def __init__(self, view: "LiveView | None" = None) -> None:
        self.monitor = view

    def conclude(self, record: Mapping[str, Any], folder: Path) -> None:
        """Show and log what results.json holds at the end."""
        grids = [results_grid(record["results"])] if record["results"] else []
        grids += [profile_grid(record["profile"])] if "profile" in record else []
        status, seconds = record["status"], record["seconds"]
        for grid in grids:
            markers.log.info("%s\n", grid.plain())
        markers.log.info("%s after %s: %s", status, duration(seconds), folder)
        if self.monitor is not None:
            self.monitor.conclude(grids, status, seconds, folder)


@contextmanager
def open_screen(
    log: RunLog, count: markers.EpochCount, settings: Settings, shown: bool
) -> Iterator[Screen]:
    def plainly(_record: logging.LogRecord, text: str) -> None:
        write_line(log.screen, text)

    if shown and log.screen.isatty():
        from expctl.runs.display.live import LiveView

        view = LiveView(log.screen, count, verbose=settings.trace_level > 0)
        log.echo = view.echo
        with view.showing():
            yield Screen(view)
    else:
        log.echo = plainly if shown and settings.stderr is None else None
        yield Screen()
