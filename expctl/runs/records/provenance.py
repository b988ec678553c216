"""What a run was made with and from: software, machine, code and input files."""

import functools
import os
import platform
import re
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from expctl.core.wording import counted
from expctl.runs.records.inputs import path_hash

PACKAGES = ("expctl", "tensorflow", "numpy", "hydra-core", "pyarrow", "pillow", "mpi4py")
SHORTEST_SECRET = 6
"""Shorter values of variables, such as `1` or `adam`, occur in any text by chance."""


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


@functools.cache
def versions() -> dict[str, str]:
    """The versions of Python, the system and the packages that can change a result."""
    from importlib import metadata

    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found | {"system": f"{platform.system()} {platform.release()}"}


def machine() -> dict[str, Any]:
    """The host, as far as it is known without the backend."""
    processor = platform.machine()
    with suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        names = (line.partition(":")[2] for line in lines if line.startswith("model name"))
        processor = next(names, processor).strip()
    return {"host": socket.gethostname(), "processor": processor, "cores": os.cpu_count()}


def platform_lines(platform: Mapping[str, Any]) -> list[str]:
    """The `versions`, `hardware` and `ranks` of provenance.json in words."""
    software = ", ".join(f"{name} {version}" for name, version in platform["versions"].items())
    hardware, ranks = platform["hardware"], platform.get("ranks", 1)
    used = [f"{hardware.get('host')}: {hardware.get('processor')}, {hardware.get('cores')} cores"]
    if "threads" in hardware:
        device = "the CPU" if hardware.get("gpu") is None else f"GPU {hardware['gpu']}"
        threads = hardware["threads"]
        used.append(f"computing on {device} with {counted(threads, 'thread')}")
    used += [f"{ranks} ranks"] if ranks > 1 else []
    return [software, "; ".join(used), *map(_gpu_line, hardware.get("gpus", ()))]


def _gpu_line(gpu: Mapping[str, Any]) -> str:
    memory = f", {gpu['memory_bytes'] / 2**30:.1f} GiB" if gpu["memory_bytes"] else ""
    return f"GPU {gpu['index']}: {gpu['name']}, compute capability {gpu['capability']}{memory}"


def git_state(folder: str | Path) -> dict[str, Any] | None:
    """The commit that a folder is at, and the SHA-256 of each tracked file that differs from it.

    A file that has been removed has None. No file's content is kept, since any could be private.
    """
    commit = _git(folder, "rev-parse", "--verify", "HEAD").strip()
    if not commit:
        return None
    # The folder may be someone else's, and a repository's own settings can name programs.
    filters = _git(folder, "config", "--local", "--includes", "--name-only", "--list").splitlines()
    inert = [word for key in filters if key.startswith("filter.") for word in ("-c", f"{key}=")]
    status = _git(
        folder,
        *("-c", "core.fsmonitor=false", *inert, "--no-optional-locks", "status", "--porcelain"),
        *("-z", "--untracked-files=no", "--no-renames", "--ignore-submodules"),
    )
    top = Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
    names = sorted(entry[3:] for entry in status.split("\0") if entry)
    return {"commit": commit, "changed": {name: path_hash(top / name) for name in names}}


def _git(folder: str | Path, *arguments: str) -> str:
    try:
        command = ["git", "-C", str(folder), *arguments]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout) if done.returncode == 0 else ""


def without_variables(value: Any, config_text: str) -> Any:
    """Put `${oc.env:NAME}` back for the value of each variable that the config reads."""
    read = set(re.findall(r"oc\.env:\s*['\"]?(\w+)", config_text))
    hidden = {
        text: f"${{oc.env:{name}}}"
        for name in sorted(read & os.environ.keys())
        for text in (os.environ[name], os.path.expanduser(os.environ[name]))  # noqa: PTH111
        if len(text) >= SHORTEST_SECRET
    }
    return _hide(value, sorted(hidden.items(), key=lambda pair: -len(pair[0])))


def _hide(value: Any, hidden: list[tuple[str, str]]) -> Any:
    if isinstance(value, Mapping):
        return {key: _hide(item, hidden) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hide(item, hidden) for item in value]
    if isinstance(value, str):
        for text, name in hidden:
            value = value.replace(text, name)
    return value
