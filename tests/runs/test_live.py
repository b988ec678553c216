import io
import logging
import sys
import time

from expctl.core.progress import bar
from expctl.runner import run_plan
from expctl.runs.display import live
from expctl.runs.display.log import ROUTINE
from tests.runs.support import Trains, epoch, plan_of, scoring

log = logging.getLogger("expctl.test")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_shows_bars_and_a_table_in_place_of_routine_lines(monkeypatch):
    terminal, clock = Terminal(), iter(range(0, 1000, 2))
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(live, "monotonic", lambda: next(clock))
    for name, value in {"TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)

    def work(job):
        epochs = [epoch(1, 0.75, 0.875)]
        job.monitor.training_began(4, [])
        job.monitor.stepped(1, 0.5, 100, {"ce": 0.9})
        job.monitor.epoch_ended(epochs)
        job.monitor.stepped(2, 0.5, 200, {"ce": 0.625})
        log.info("Finished Epoch[ 1 of 4]: routine", extra=ROUTINE)
        with bar("reading [bold]x", 4) as advance:
            advance(1)
            log.warning("[red]odd[/] data")
            for _ in range(1000):
                if "25%" not in terminal.getvalue():
                    time.sleep(0.01)
        return {"epochs": [each.as_json() for each in epochs]}

    run_plan(plan_of({"fit": Trains(work=work), "test": scoring(err=0.125)}, epochs=4))
    shown = terminal.getvalue()
    # 1.5 of 4 epochs are done, and the last one, of 200 samples, took 2 seconds.
    for part in ("38%  5.0 s left", "epoch 2/4", "50%  100 samples/s", "validation 0.875", "0.625"):
        assert part in shown
    for part in ("reading [bold]x", "25%", "WARNING: [red]odd[/] data", "0.125", "completed"):
        assert part in shown
    assert "CNTK" not in shown and "routine" not in shown
