"""The GPUs that TensorFlow can use, found by a process of its own so that this one stays light."""

import json
import subprocess
from dataclasses import asdict, dataclass, field
from functools import cache

from expctl.backends import advice, cuda
from expctl.backends.hardware import Gpu
from expctl.core.processes import module_command


@dataclass(frozen=True)
class Survey:
    gpus: dict[int, Gpu] = field(default_factory=dict)
    """By their places among the driver's cards, of which TensorFlow may pass over some."""
    cudnn: str | None = None
    doubts: list[str] = field(default_factory=list)
    """Why there is no GPU though there is a card, or what will go wrong on one."""


@cache
def survey() -> Survey:
    """Loads TensorFlow in another process, but only if the driver offers a card."""
    if not cuda.driver().cards:
        return Survey(doubts=[*filter(None, [advice.why_no_gpu()])])
    asked = subprocess.run(
        module_command(__name__), capture_output=True, text=True, errors="replace"
    )
    if asked.returncode:
        words = asked.stderr.strip().rpartition("\n")[2] or f"status {asked.returncode}"
        return Survey(doubts=[f"TensorFlow fails when it looks for GPUs: {words}"])
    found = json.loads(asked.stdout.splitlines()[-1])
    gpus = {int(place): Gpu(**gpu) for place, gpu in found.pop("gpus").items()}
    return Survey(gpus, **found)


def _look() -> Survey:
    from expctl.backends.tf.devices import usable_gpus

    gpus, cudnn = usable_gpus(), cuda.cudnn_version()
    doubts = map(advice.doubt, gpus.values()) if gpus else [advice.why_no_gpu()]
    version = ".".join(map(str, cudnn)) if cudnn else None
    return Survey(gpus, version, [*dict.fromkeys(filter(None, doubts))])


if __name__ == "__main__":
    print(json.dumps(asdict(_look())))
