"""Progress of long jobs in the lower layers, shown by whichever view is listening."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
BarFactory = Callable[[str, float], AbstractContextManager[Advance]]

_factory: ContextVar[BarFactory | None] = ContextVar("progress", default=None)


def bar(description: str, total: float) -> AbstractContextManager[Advance]:
    """`with bar("reading x.ctf", size) as advance: advance(more)`."""
    factory = _factory.get()
    return factory(description, total) if factory else nullcontext(lambda _amount: None)


@contextmanager
def showing_bars(factory: BarFactory) -> Iterator[None]:
    """Within the block, `factory` draws every bar."""
    token = _factory.set(factory)
    try:
        yield
    finally:
        _factory.reset(token)
