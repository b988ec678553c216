import json
from pathlib import Path

import pytest

from expctl.sweeps.workers.task import perform


class Here:
    """A slot in the test's own process, so that no further TensorFlow has to load."""

    def __init__(self, work):
        self.run = work

    def interrupt(self):
        return True

    def close(self):
        pass


@pytest.fixture
def slots(monkeypatch):
    """`slots(work)` has `work(task, tell)` run each trial; by default, that is real training."""

    def use(work=perform):
        def make_slots(sweep, _folder):
            return [Here(work) for _ in range(1 if work is perform else sweep.workers)]

        for module in ("run", "resume"):
            monkeypatch.setattr(f"expctl.sweeps.{module}.make_slots", make_slots)

    return use


@pytest.fixture
def summary():
    return lambda folder="out": json.loads(Path(folder, "summary.json").read_text())
