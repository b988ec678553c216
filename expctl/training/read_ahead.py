"""Fetching the next piece of data while the device works on this one."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
