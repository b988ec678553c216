import resource
import signal
import subprocess
import sys

import pytest

from expctl.core.errors import ExpctlError
from expctl.core.memory import explained_memory_limit

ABORTS_IN_A_NATIVE_THREAD = """
import ctypes, os, resource, sys
from expctl.core.memory import explained_memory_limit
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]), -1))
libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
with explained_memory_limit():
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    libc.pthread_create(ctypes.byref(thread), None, libc.abort, None)
    libc.pthread_join(thread, None)
"""


@pytest.mark.parametrize(("limit", "status"), [(2**31, 1), (-1, -signal.SIGABRT)])
def test_an_abort_is_explained_only_under_a_limit(limit, status):
    command = [sys.executable, "-c", ABORTS_IN_A_NATIVE_THREAD, str(limit)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == status
    assert ("limited to 2.0 GiB (ulimit -d)" in ended.stderr) == (status == 1)


@pytest.mark.parametrize(
    ("error", "seen"),
    [
        (MemoryError(), ExpctlError),
        (
            ImportError("libtensorflow_cc.so.2: failed to map segment from shared object"),
            ExpctlError,
        ),
        (RuntimeError("can't start new thread"), ExpctlError),
        (ImportError("No module named 'onnx'"), ImportError),
    ],
)
def test_what_is_refused_memory_names_the_limit(monkeypatch, error, seen):
    limits = {resource.RLIMIT_AS: 2**32}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits.get(kind, -1), -1))
    with pytest.raises(seen, match=r"4.0 GiB \(ulimit -v\)|onnx"), explained_memory_limit():
        raise error
