"""What makes a training the one that a checkpoint belongs to, by dotted key."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from expctl.core.errors import Problem
from expctl.core.schedules import Curve
from expctl.graph.analysis.definitions import definitions
from expctl.graph.model import Model
from expctl.optim.options import transforms_of
from expctl.training.options import SgdOptions

Identity = dict[str, Any]

VERSION = "identity"
"""A key that checkpoints of format 1 lack."""
NODES = "network.nodes."
TRAINING_DATA, VALIDATION_DATA = "reader.files (training data)", "reader.files (validation data)"

_FREE_TO_CHANGE = {
    "max_epochs",
    "max_steps",
    "keep_checkpoints",
    "checkpoint_every",
    "log_every",
    "log_first",
}


def of_sgd(sgd: SgdOptions, *, stops_at_highest: bool) -> Identity:
    """Defaults are left out, and early stopping has the direction that is in effect."""
    left_out = _FREE_TO_CHANGE | {"learners"} | _at_their_optimisers_defaults(sgd)
    keys = sgd.model_dump(exclude=left_out, exclude_defaults=True)
    if sgd.early_stopping:
        keys["early_stopping"].pop("maximize", None)
        keys["early_stopping"] |= {"maximize": True} if stops_at_highest else {}
    identity = {f"sgd.{key}": value for key, value in keys.items()}
    if sgd.learners:
        identity["sgd.learners"] = [each.model_dump(exclude_unset=True) for each in sgd.learners]
    schedules = (value for each in (sgd, *sgd.learners) for _, value in each)
    if any(isinstance(each, Curve) and each.ends_with_training for each in schedules):
        key = "max_steps" if sgd.max_steps else "max_epochs"
        identity[f"sgd.{key} (which a decay curve depends on)"] = getattr(sgd, key)
    plain: Identity = json.loads(json.dumps(identity))
    return plain


def _at_their_optimisers_defaults(sgd: SgdOptions) -> set[str]:
    """The section's own default of such a key depends on which optimisers are installed."""
    kinds = [kind for each in sgd.update_options for kind in transforms_of(each.optimizer)]
    fields = [pair for kind in kinds for pair in kind.model_fields.items()]
    differing = {key for key, field in fields if getattr(sgd, key) != field.default}
    return {key for key, _ in fields} - differing


def of_nodes(model: Model) -> Identity:
    """A checksum of each named node's definition and first values."""
    graph, written = model.graph, definitions(model.graph)
    needed = graph.needed(graph.reported, precomputed=False)
    sums = {n.name: zlib.crc32(written[n.name].encode()) for n in needed if n.is_named}
    for node in needed:
        if node.name in model.tensors:
            value = np.ascontiguousarray(model.tensors[node.name])
            sums[node.owner] = sums.get(node.owner, 0) ^ zlib.crc32(value.data)
    return {NODES + name: checksum for name, checksum in sums.items()}


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[Problem]:
    changed = [key for key in {**now, **before} if before.get(key) != now.get(key)]
    if {"seed", "precision"} & {*changed}:  # These change the first values of every node.
        changed = [key for key in changed if not key.startswith(NODES)]
    return [Problem(key, _difference(key, before.get(key), now.get(key))) for key in changed]


def _difference(key: str, before: Any, now: Any) -> str:
    if key.startswith((NODES, "reader.files")):
        return "is new" if before is None else "is gone" if now is None else "has changed"
    old, new = ("the default" if value is None else json.dumps(value) for value in (before, now))
    return f"was {old}, and is now {new}"
