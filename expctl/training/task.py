"""What one training is given, and whether a checkpoint belongs to it."""

import json
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from expctl.core.errors import Problem, Refusal
from expctl.core.schedules import Curve
from expctl.core.settings import Settings
from expctl.data.dataset import DataSet
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.training.checkpoints import Checkpoints
from expctl.training.options import SgdOptions

_FREE_TO_CHANGE = {"max_epochs", "keep_checkpoints", "checkpoint_every", "log_every", "log_first"}


@dataclass(frozen=True)
class Task:
    model: Model
    """With its first values."""
    data: DataSet
    validation: DataSet | None
    sgd: SgdOptions
    settings: Settings
    model_path: str
    shuffle: bool = True
    bucket: bool = False
    saved_graph: Graph | None = None
    """The part of the graph that model files hold, if it is not the whole."""

    @property
    def max_epochs(self) -> int:
        assert self.sgd.max_epochs is not None
        return self.sgd.max_epochs

    @cached_property
    def identity(self) -> dict[str, Any]:
        """By dotted key, all that decides the course of training. Defaults are left out."""
        sgd, graph = self.sgd, self.model.graph
        identity: dict[str, Any] = {
            "seed": self.settings.seed,
            "precision": self.settings.precision,
            "reader.shuffle": self.shuffle,
            "reader.bucket": self.bucket,
            "reader.files (training data)": self.data.fingerprint,
            "reader.files (validation data)": self.validation and self.validation.fingerprint,
            "network.criterion": graph.criterion,
            "network.metrics": graph.metrics,
        }
        keys = sgd.model_dump(exclude=_FREE_TO_CHANGE | {"learners"}, exclude_defaults=True)
        identity |= {f"sgd.{key}": value for key, value in keys.items()}
        if sgd.learners:
            identity["sgd.learners"] = [
                each.model_dump(exclude_unset=True) for each in sgd.learners
            ]
        schedules = (value for each in (sgd, *sgd.learners) for _, value in each)
        if any(isinstance(each, Curve) and each.follows_max_epochs for each in schedules):
            identity["sgd.max_epochs (which a decay curve depends on)"] = sgd.max_epochs
        plain: dict[str, Any] = json.loads(json.dumps(identity | self._nodes()))
        return plain

    def _nodes(self) -> dict[str, int]:
        """A checksum of each node's ops and first values."""
        sums: dict[str, int] = defaultdict(int)
        for node in self.model.graph.needed(self.model.graph.reported, precomputed=False):
            text = json.dumps([node.name, node.op, node.inputs, node.attrs], sort_keys=True)
            value = np.ascontiguousarray(self.model.tensors.get(node.name, ()))
            sums[f"network.nodes.{node.owner}"] ^= zlib.crc32(value.data, zlib.crc32(text.encode()))
        return sums

    def check_continues(self) -> None:
        """Refuse to continue from a checkpoint of another training."""
        if (outline := Checkpoints(self.model_path).outline()) is None:
            return
        before, progress = outline
        changed = [
            key for key in {**self.identity, **before} if before.get(key) != self.identity.get(key)
        ]
        if {"seed", "precision"} & {*changed}:  # These change the first values of every node.
            changed = [key for key in changed if not key.startswith("network.nodes")]
        problems = [
            Problem(key, _difference(key, before.get(key), self.identity.get(key)))
            for key in changed
        ]
        if (reached := progress.epoch + bool(progress.minibatch)) > self.max_epochs:
            problems.append(
                Problem("sgd.max_epochs", f"training has already reached epoch {reached}")
            )
        if problems:
            hint = (
                f"training cannot continue from the checkpoint beside {self.model_path}; undo the "
                "change, train into another model_path or run_dir, or set make_mode=false"
            )
            raise Refusal([*problems, Problem("make_mode", hint)])


def _difference(key: str, before: Any, now: Any) -> str:
    if key.startswith(("network.nodes", "reader.files")):
        return "is new" if before is None else "is gone" if now is None else "has changed"
    old, new = ("the default" if value is None else json.dumps(value) for value in (before, now))
    return f"was {old}, and is now {new}"
