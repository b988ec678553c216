"""Parsing on several cores. NumPy, pyarrow and Pillow work outside Python's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from expctl.core.cores import usable_cores

T = TypeVar("T")
U = TypeVar("U")

_MOST_THREADS = 8


def in_threads(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map`, in order, and never more than a few items ahead."""
    threads = min(len(usable_cores()), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
