"""Four small networks, trained on one device as any run is, for `expctl doctor`.

A process keeps its first device and can be ended by a broken library, so each device gets its own.
That runs this module, and prints a line of JSON for each network.
"""

import json
import math
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from expctl.backends.advice import explanation
from expctl.config.compose import compose
from expctl.config.overrides import Override
from expctl.core.errors import ExpctlError
from expctl.core.processes import module_command
from expctl.launch import launch
from expctl.plan.plan import make_plan
from expctl.runs.records.stored import open_run

TOLERANCE = 1e-3
"""Rounding alone moves the criterion far less than this share, and a wrong gradient far more."""
_NETWORKS = {
    "dense": ("digits", 64, {"h": "tanh(dense(tanh(dense(features / 16, 256)), 256))"}),
    "convolutional": (
        "digits",
        64,
        {"h": "tanh(conv(tanh(conv(features / 16, 16, 3, pad=true)), 32, 3, stride=2))"},
    ),
    "recurrent": ("digit_rows", 512, {"h": "last(lstm(features / 16, 64))"}),
    "attention": (
        "digit_rows",
        512,
        {
            "e": "tanh(linear(features / 16, 64))",
            "h": "last(e + attention(e, e, heads=4, causal=true, rotary=true))",
        },
    ),
}
"""The bundled experiment whose data each takes, its minibatch size, and its nodes up to `h`.

All are smooth, so that a difference in rounding does not grow.
"""
NETWORKS = tuple(_NETWORKS)


@dataclass(frozen=True)
class Training:
    """How one network's training went on one device."""

    network: str
    criterion: list[float] = field(default_factory=list)
    """On the validation data, after each epoch."""
    samples_per_second: float = 0.0
    """In the fastest epoch. The first one also compiles."""
    error: str | None = None

    def difference(self, other: "Training") -> float:
        """The largest share by which the criterion differs from the other's."""
        return max(abs(a / b - 1) for a, b in zip(self.criterion, other.criterion, strict=True))


def trainings(device: str | int) -> Iterator[Training]:
    """Each network's training, as it ends. One that ends its process does not stop the rest."""
    left = list(NETWORKS)
    while left:
        with tempfile.TemporaryDirectory(prefix="expctl-") as folder:
            command = module_command(__name__, folder, device, *left)
            log = Path(folder, "stderr")
            with (
                log.open("wb") as errors,
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as child,
            ):
                for line in child.stdout or ():
                    if line.startswith(b'{"network"'):
                        left.pop(0)
                        yield Training(**json.loads(line))
            if left:
                words = log.read_text(errors="replace")
                yield Training(left.pop(0), error=_cause_of_death(child.returncode, words))


def _cause_of_death(status: int, words: str) -> str:
    how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
    lines = [line for line in words.splitlines() if line.strip()]
    return explanation(words) or ": ".join([f"its process ended {how}", *lines[-1:]])


def train(network: str, device: str | int, folder: Path) -> Training:
    experiment, size, nodes = _NETWORKS[network]
    last = {"z": "dense(h, labels.dim)", "ce": "cross_entropy_with_softmax(labels, z)"}
    config = compose(None, [f"experiment={experiment}", Override("device", device)]) | {
        "command": ["train"],
        "objective": "validation.ce",
        "network": {"nodes": nodes | last, "criterion": "ce"},
        "sgd": {"max_epochs": 4, "minibatch_size": size, "learning_rate": 0.3, "momentum": 0.9},
    }
    try:
        run = launch(make_plan(config, folder, folder / network), quiet=True)
    except Exception as error:
        return Training(network, error=_brief(error))
    epochs = open_run(run).results[0]["epochs"]
    criterion = [epoch["validation"]["ce"] or math.nan for epoch in epochs]
    if not (all(map(math.isfinite, criterion)) and criterion[-1] < criterion[0]):
        return Training(network, error="it learns nothing")
    return Training(network, criterion, max(e["samples"] / e["seconds"] for e in epochs))


def _brief(error: Exception) -> str:
    if isinstance(error, ExpctlError):
        return str(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[-400:]}"


if __name__ == "__main__":
    _, place, chosen, *names = sys.argv
    for name in names:
        done = train(name, int(chosen) if chosen.isdecimal() else chosen, Path(place))
        print(json.dumps(asdict(done)), flush=True)
