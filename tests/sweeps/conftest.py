import json
from pathlib import Path

import pytest

from expctl.sweeps.workers.task import run_trial


class Here:
    """A worker in the test's own process, so that no further TensorFlow has to load."""

    def __init__(self, work):
        self.run = work

    def interrupt(self):
        return True

    def close(self):
        pass


@pytest.fixture
def workers(monkeypatch):
    """`workers(work)` has `work(task, tell)` run each trial; by default, that is real training."""

    def use(work=run_trial):
        def make_workers(sweep, _folder):
            return [Here(work) for _ in range(1 if work is run_trial else sweep.workers)]

        for module in ("run", "resume"):
            monkeypatch.setattr(f"expctl.sweeps.{module}.make_workers", make_workers)

    return use


@pytest.fixture
def summary():
    return lambda folder="out": json.loads(Path(folder, "summary.json").read_text())
