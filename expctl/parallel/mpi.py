"""The communicator over MPI. `launcher.join` starts MPI and makes one.

No call blocks inside the library: a rank that waits there would spin on a core that another rank
may need, and would hear neither a signal nor another rank's fault.
"""

import os
import pickle
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import numpy as np
from mpi4py import MPI

from expctl.core.cores import usable_cores
from expctl.core.streams import Array
from expctl.core.timing import spending
from expctl.parallel.communicator import Communicator
from expctl.parallel.faults import Alarm

T = TypeVar("T")

_EAGER_SECONDS = 1e-3
"""How long after data last moved a waiting rank keeps asking, before it begins to sleep."""
_MOVING_SECONDS = 3e-5
"""A test that takes longer has moved data."""
_LONGEST_SLEEP = 0.02

_abandoned: list[object] = []
"""MPI may still write to the buffers of a collective that a fault cut short."""


class MpiCommunicator(Communicator):
    launched = True

    def __init__(self, ranks: MPI.Intracomm = MPI.COMM_WORLD, alarm: Alarm | None = None) -> None:
        self._ranks, self._alarm = ranks, alarm
        self.rank, self.size = ranks.rank, ranks.size
        host, cores = MPI.Get_processor_name(), usable_cores()
        places = self.gather_all((host, cores))
        self.local_rank = sum(other == host for other, _ in places[: self.rank])
        self.sharing_cores = sum(other == host and bool(its & cores) for other, its in places)

    def barrier(self) -> None:
        self._wait(self._ranks.Ibarrier())

    def broadcast(self, value: T) -> T:
        return self.gather_all(value if self.is_main else None)[0]  # type: ignore[return-value]

    def gather_all(self, value: T) -> list[T]:
        own = np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)
        size, sizes = np.array([len(own)]), np.empty(self.size, np.int64)
        self._wait(self._ranks.Iallgather(size, sizes), size, sizes)
        parts = np.split(self.gather_bytes(own, sizes.tolist()), np.cumsum(sizes[:-1]))
        return [pickle.loads(part.data) for part in parts]

    def sum(self, values: Array) -> Array:
        own = np.ascontiguousarray(values)
        total = np.empty_like(own)
        self._wait(self._ranks.Iallreduce(own, total), own, total)
        return total

    def gather_bytes(self, own: Array, sizes: Sequence[int]) -> Array:
        joined = np.empty(sum(sizes), np.uint8)
        self._wait(self._ranks.Iallgatherv(own, (joined, sizes)), own, joined)
        return joined

    def deal_bytes(self, parts: Array, sizes: Sequence[int]) -> Array:
        received = np.empty((self.size, sizes[self.rank]), np.uint8)
        each = [sizes[self.rank]] * self.size
        self._wait(self._ranks.Ialltoallv((parts, sizes), (received, each)), parts, received)
        return received

    @contextmanager
    def for_one_run(self) -> Iterator[Communicator]:
        self.barrier()
        work, notices = self._ranks.Dup(), self._ranks.Dup()
        alarm = Alarm(notices)
        ranks = MpiCommunicator(work, alarm)
        with alarm.listening(lambda cause: ranks.last_words and ranks.last_words(cause)):
            yield ranks
        work.Free()
        notices.Free()

    def sharing_faults(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._alarm.sharing() if self._alarm else nullcontext()

    def _wait(self, request: MPI.Request, *buffers: Array) -> None:
        try:
            with spending("communicating"):
                moved = asked = time.perf_counter()
                while not request.Test():
                    if self._alarm:
                        self._alarm.check()
                    if (now := time.perf_counter()) - asked > _MOVING_SECONDS:
                        moved = max(moved, now - _EAGER_SECONDS / 2)
                    if now - moved < _EAGER_SECONDS:
                        os.sched_yield()
                    else:
                        time.sleep(min((now - moved) / 20, _LONGEST_SLEEP))
                    asked = time.perf_counter()
        except BaseException:
            _abandoned.append((request, buffers))
            raise
