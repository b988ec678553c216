"""When one rank raises, all do: the others are sent its error, with the rank named in it."""

import logging
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.signals import Interrupted

if TYPE_CHECKING:
    from mpi4py import MPI

logger = logging.getLogger(__name__)

_LISTENING_SECONDS = 0.1
_GRACE_SECONDS = 1.0
"""A rank that reaches no collective in this time is interrupted where it is."""
_STUCK_SECONDS = 5.0
"""After this much more, in native code that does not return, its process is ended."""
_WAKE = signal.SIGUSR2


class RankError(ExpctlError):
    """An error whose message says which ranks it concerns."""


class Alarm:
    def __init__(self, notices: "MPI.Intracomm") -> None:
        self._notices = notices
        self._fault: BaseException | None = None
        self._sent: list[MPI.Request] = []
        self._answered = threading.Event()

    def check(self) -> None:
        """Raise the fault, if there has been one."""
        if self._fault is not None:
            self._answered.set()
            raise self._fault

    @contextmanager
    def sharing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self._answered.is_set():
                raise
            self._answered.set()
            own, notices = _named(error, self._notices.rank), self._notices
            others = (rank for rank in range(notices.size) if rank != notices.rank)
            self._fault, self._sent = own, [notices.isend(own, rank) for rank in others]
            raise own from None

    @contextmanager
    def listening(self, last_words: Callable[[str], object]) -> Iterator[None]:
        """Within the block, a thread listens for the faults of other ranks."""
        wakes = threading.current_thread() is threading.main_thread()
        previous = signal.signal(_WAKE, self._woken) if wakes else None
        listener = threading.Thread(target=self._listen, args=(wakes, last_words), daemon=True)
        listener.start()
        try:
            with self.sharing():
                yield
        finally:
            self._answered.set()
            listener.join()
            if wakes:
                signal.signal(_WAKE, previous)

    def _woken(self, *_signal: object) -> None:
        if not self._answered.is_set():
            self.check()

    def _listen(self, wakes: bool, last_words: Callable[[str], object]) -> None:
        # Some libraries only fetch a message in one probe, and show it in the next.
        while not (self._notices.iprobe() or self._notices.iprobe()):
            if self._answered.wait(_LISTENING_SECONDS):
                return
        self._fault = fault = self._notices.recv()
        if not self._answered.wait(_GRACE_SECONDS) and wakes:
            signal.pthread_kill(threading.main_thread().ident or 0, _WAKE)
        if not self._answered.wait(_STUCK_SECONDS):
            last_words(str(fault))
            os._exit(1)


def _named(error: BaseException, rank: int) -> BaseException:
    """The error as every rank will raise it."""
    if isinstance(error, KeyboardInterrupt):
        return Interrupted(signal.SIGINT)
    if isinstance(error, Interrupted | RankError):
        return error
    if isinstance(error, Refusal):
        where = f" (on rank {rank})" if rank else ""
        return Refusal(Problem(each.key, each.message + where) for each in error.problems)
    if isinstance(error, ExpctlError | OSError):
        return RankError(f"rank {rank}: {error}")
    logger.error("%s", "".join(traceback.format_exception(error)), extra={"off_screen": True})
    cause = traceback.format_exception_only(error)[-1].strip()
    return RankError(f"rank {rank}: {cause}; logs/rank{rank}.log has the traceback")
