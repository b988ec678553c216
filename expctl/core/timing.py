"""Where a run's time goes, for `profile: true`."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Phase = Literal[
    "starting", "reading", "compiling", "stepping", "scoring", "communicating", "saving"
]

_nanoseconds: Counter[Phase] = Counter()
_open: list[Phase] = []


@contextmanager
def spending(phase: Phase) -> Iterator[None]:
    """Charge the block's time to a phase, and not to the one around it.

    Only the main thread counts: work that is done ahead costs the run nothing.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    start = time.perf_counter_ns()
    _open.append(phase)
    try:
        yield
    finally:
        spent = time.perf_counter_ns() - start
        _nanoseconds[_open.pop()] += spent
        if _open:
            _nanoseconds[_open[-1]] -= spent


def take_profile() -> dict[str, float]:
    """Seconds per phase since the last call."""
    seconds = {str(phase): spent / 1e9 for phase, spent in _nanoseconds.most_common()}
    _nanoseconds.clear()
    return seconds
