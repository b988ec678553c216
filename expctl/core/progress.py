"""Progress of long jobs in the lower layers, shown by whichever view is listening."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
BarFactory = Callable[[str, float], AbstractContextManager[Advance]]
Show = Callable[[Callable[[], str]], None]
"""Takes what spells a text, which is called only if the text is drawn."""
TextFactory = Callable[[], AbstractContextManager[Show]]

_factory: ContextVar[BarFactory | None] = ContextVar("progress", default=None)
_text_factory: ContextVar[TextFactory | None] = ContextVar("growing text", default=None)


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


def growing_text() -> AbstractContextManager[Show]:
    """`with growing_text() as show: show(lambda: text)`, as often as the text grows."""
    factory = _text_factory.get()
    return factory() if factory else nullcontext(lambda _spell: None)


@contextmanager
def showing_text(factory: TextFactory) -> Iterator[None]:
    """Within the block, `factory` draws every growing text."""
    token = _text_factory.set(factory)
    try:
        yield
    finally:
        _text_factory.reset(token)


def printable(text: str) -> str:
    """The text with nothing that a terminal would take for a command."""
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)
