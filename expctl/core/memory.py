"""A message for a process that reaches its limit on memory, even if native code then ends it."""

import ctypes
import faulthandler
import os
import re
import resource
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from expctl.core.errors import ExpctlError

_LIMITS = {resource.RLIMIT_AS: "ulimit -v", resource.RLIMIT_DATA: "ulimit -d"}
_REFUSED = re.compile("failed to map segment|cannot map zero-fill|can't start new thread|bad_alloc")
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


def _memory_limit() -> str | None:
    """This process's limits in words, such as `2.0 GiB (ulimit -v)`; None if it has none."""
    sizes = {command: resource.getrlimit(kind)[0] for kind, command in _LIMITS.items()}
    limited = {command: size for command, size in sizes.items() if size != resource.RLIM_INFINITY}
    return " and ".join(f"{size / 2**30:.1f} GiB ({how})" for how, size in limited.items()) or None


@contextmanager
def explained_memory_limit() -> Iterator[None]:
    """If this process's memory is limited, the failures that this causes in the block name it."""
    if (limit := _memory_limit()) is None:
        yield
        return
    advice = (
        f"This process is limited to {limit}. Raise the limit, or lower cpu_threads or "
        "minibatch_size."
    )
    try:
        with _last_words(f"expctl: a library crashed, most likely for lack of memory. {advice}"):
            yield
    except (MemoryError, ImportError, RuntimeError) as error:
        if isinstance(error, MemoryError) or _REFUSED.search(str(error)):
            raise ExpctlError(f"there is not enough memory. {advice}") from error
        raise


@contextmanager
def _last_words(text: str) -> Iterator[None]:
    """An abort or a crash in the block prints the text, and ends the process with status 1.

    LLVM and TensorFlow's threads do either when they are refused memory. A handler from `signal`
    would never run, since Python calls it only once the native code returns.
    """
    screen = os.dup(2)  # A run sends the descriptor itself to its log.
    cursor = "\x1b[?25h" * os.isatty(screen)  # The live view hides it.
    message = f"{cursor}\n{text}\n".encode()

    def end(_number: int) -> None:
        try:
            os.write(screen, message)
        finally:
            os._exit(1)

    install, handler = ctypes.CDLL(None).signal, _Handler(end)
    install.restype, install.argtypes = ctypes.c_void_p, (ctypes.c_int, ctypes.c_void_p)
    with ExitStack() as undo:
        undo.callback(os.close, screen)
        if not faulthandler.is_enabled():  # A run would enable it, in place of this handler.
            faulthandler.enable(screen, all_threads=False)
            undo.callback(faulthandler.disable)
        for number in (signal.SIGABRT, signal.SIGSEGV):
            undo.callback(install, number, install(number, handler))
        yield
