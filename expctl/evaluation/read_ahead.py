"""Keeping the device busy: fetching the next piece of data, and scoring pieces side by side."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from expctl.core.timing import spending

T = TypeVar("T")
R = TypeVar("R")


def read_ahead(read: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map(read, items)`, one item ahead of its consumer."""
    if not items:
        return
    with spending("reading"):
        current = read(items[0])
    with ThreadPoolExecutor(1) as reader:
        for item in items[1:]:
            following = reader.submit(read, item)
            yield current
            with spending("reading"):
                current = following.result()
    yield current


def side_by_side(score: Callable[[T], R], items: Iterator[T], at_once: int) -> Iterator[R]:
    """`map(score, items)` in several threads. The first item, which may compile, goes alone."""
    yield from map(score, islice(items, 1))
    running: deque[Future[R]] = deque()

    def oldest() -> R:
        with spending("scoring"):
            return running.popleft().result()

    with ThreadPoolExecutor(at_once) as pool:
        for item in items:
            running.append(pool.submit(score, item))
            if len(running) > at_once:
                yield oldest()
        while running:
            yield oldest()
