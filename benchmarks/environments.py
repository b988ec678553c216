"""The peers' own virtual environments. A peer that cannot be installed is None, and is not run."""

import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
REQUIREMENTS = {
    "keras": ["tensorflow>=2.22,<2.23", "ml_dtypes!=0.7.0"],  # as quick to import as ours
    "torch": ["torch==2.13.0", "numpy", "transformers"],
}


def _imports(python: Path, module: str) -> bool:
    command = [python, "-c", f"import {module}"]
    return python.exists() and not subprocess.run(command, capture_output=True).returncode


def peer_python(name: str, folder: Path, python36: str | None) -> Path | None:
    """A Python that imports the peer, installed under the folder if it is not there yet."""
    home = folder / name
    python = home / ("python" if name == "cntk" else "bin/python")
    if _imports(python, name):
        return python
    if name == "cntk":
        steps = [[PEERS / "install-cntk", python36, home]] if python36 else []
    else:
        steps = [
            [sys.executable, "-m", "venv", home],
            [python, "-m", "pip", "install", "-q", *REQUIREMENTS[name]],
        ]
    for step in steps:
        print(f"installing {name}", file=sys.stderr)
        if subprocess.run(step).returncode:
            return None
    return python if _imports(python, name) else None
