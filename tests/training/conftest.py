"""What the tests of training share."""

import signal

import pytest

from expctl.runs.monitor import Monitors


@pytest.fixture
def interrupt(monkeypatch):
    """`interrupt(n)` has the signal arrive during the nth stretch of minibatches from then on."""
    stepped, left = Monitors.stepped, [0]

    def counted(*arguments, **keywords):
        left[0] -= 1
        if left[0] == 0:
            signal.raise_signal(signal.SIGINT)
        stepped(*arguments, **keywords)

    monkeypatch.setattr(Monitors, "stepped", counted)
    return lambda count: left.__setitem__(0, count)
