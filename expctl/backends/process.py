"""The settings that a backend changes in its process, and how a caller gets them back."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from expctl.backends.advice import explained_errors

undo = ExitStack()
"""Takes back what the backend has changed in the process, when a `borrowed_process` ends."""
_borrowers: list[object] = []
_borrowing = threading.Lock()


@contextmanager
def borrowed_process() -> Iterator[None]:
    """A block of a caller's program. Once no thread is in one, the backend's settings are undone.

    The device and the threads stay, since TensorFlow cannot change them after its first op.
    """
    with _borrowing:
        _borrowers.append(borrower := object())
    try:
        with explained_errors():
            yield
    finally:
        with _borrowing:
            _borrowers.remove(borrower)
            if not _borrowers:
                undo.close()
