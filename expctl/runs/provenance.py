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

PACKAGES = ("expctl", "tensorflow", "numpy", "hydra-core", "pyarrow", "pillow", "mpi4py")
LONGEST_DIFF = 200_000
SECRET_FILES = ("*.env", "*.env.*", "*.pem", "*.key", "*secret*", "*credential*", "*netrc")
SECRET_NAME = re.compile(r"token|secret|passw(or)?d|credential|(api|access|private)_?key", re.I)
SECRET_ASSIGNMENT = re.compile(
    r"""((?:token|secret|passw(?:or)?d|(?:api|access|private)[_-]?key)["']?[ \t]*[:=][ \t]*["']?)"""
    r"""(?!\$\{)[^\s"']{8,}""",
    re.I,
)
SHORTEST_SECRET = 6
"""Shorter values of variables, such as `1` or `adam`, occur in any text by chance."""


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


@functools.cache
def versions() -> dict[str, str]:
    """Of Python, the system and the packages that can change a result."""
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
        used.append(f"computing on {device} with {threads} thread{'s' * (threads != 1)}")
    used += [f"{ranks} ranks"] if ranks > 1 else []
    return [software, "; ".join(used), *map(_gpu_line, hardware.get("gpus", ()))]


def _gpu_line(gpu: Mapping[str, Any]) -> str:
    memory = f", {gpu['memory_bytes'] / 2**30:.1f} GiB" if gpu["memory_bytes"] else ""
    return f"GPU {gpu['index']}: {gpu['name']}, compute capability {gpu['capability']}{memory}"


def git_state(folder: str | Path) -> dict[str, str] | None:
    """The commit that a folder is at, and the changes to its tracked files."""
    commit = _git(folder, "rev-parse", "--verify", "HEAD").strip()
    if not commit:
        return None
    # The folder may be someone else's, and a repository's own settings can name programs.
    filters = _git(folder, "config", "--local", "--includes", "--name-only", "--list").splitlines()
    inert = [word for key in filters if key.startswith("filter.") for word in ("-c", f"{key}=")]
    diff = _git(
        folder,
        *("-c", "core.fsmonitor=false", *inert, "--no-optional-locks", "diff-index", "--patch"),
        *("--no-ext-diff", "--no-textconv", "--ignore-submodules", "HEAD", "--", ":(top)"),
        *(f":(top,exclude,icase){pattern}" for pattern in SECRET_FILES),
    )
    if len(diff) > LONGEST_DIFF:
        diff = f"{diff[:LONGEST_DIFF]}\n[{len(diff) - LONGEST_DIFF} more characters left out]\n"
    return {"commit": commit, "diff": diff}


def _git(folder: str | Path, *arguments: str) -> str:
    try:
        command = ["git", "-C", str(folder), *arguments]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""


def without_secrets(value: Any, config_text: str) -> Any:
    """Hide the variables that the config reads, and those named or assigned like secrets."""
    read = set(re.findall(r"oc\.env:\s*['\"]?(\w+)", config_text))
    hidden = {
        text: f"${{oc.env:{name}}}"
        for name, text in os.environ.items()
        if len(text) >= SHORTEST_SECRET and (name in read or SECRET_NAME.search(name))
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
        return SECRET_ASSIGNMENT.sub(r"\1[hidden]", value)
    return value
