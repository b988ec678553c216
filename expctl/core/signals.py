"""Stopping on a signal: at once, or where training can first write a checkpoint."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Interrupted(BaseException):
    """A signal asked the run to stop."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
        self.exit_status = 128 + number

    def __str__(self) -> str:
        return f"interrupted by {signal.Signals(self.number).name}"


class StopRequest:
    """Holds the number of the signal that arrived, or 0. A second Ctrl-C stops at once."""

    def __init__(self, wait: bool) -> None:
        self.number = 0
        self._wait = wait

    def __call__(self, number: int) -> None:
        if not self._wait or self.number == number == signal.SIGINT:
            raise Interrupted(number)
        self.number = number


@contextmanager
def stop_signals(*, wait: bool = False) -> Iterator[StopRequest]:
    """Within the block a stop signal raises `Interrupted`, or with `wait` is only noted."""
    request = StopRequest(wait)
    with passing_on_signals(request):
        yield request


@contextmanager
def passing_on_signals(handler: Callable[[int], None]) -> Iterator[None]:
    """Within the block the handler is called with the number of each stop signal."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda n, _: handler(n)) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
