"""The names under which a checkpoint file holds the tensors of a `TrainingState`."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from expctl.backends.step import StepState
from expctl.core.streams import Array
from expctl.optim.base import Tensor
from expctl.training.state import ExchangeState, Progress, StatePart, TrainingState

ANCHOR = "anchor/"
"""Comes before the names of the state that a rollback would return to."""
_WEIGHT, _OPTIMIZER, _CARRIED = "model/", "slot/", "carry/"
"""`slot` is the word that format 1 stored for an optimiser's state."""
_AVERAGE = "average/"
_RESIDUALS = ("parallel/rank/residual", "parallel/rank/stripe residual")
_PENDING = "parallel/pending total"
_BLOCK_START, _BLOCK_VELOCITY = "parallel/block start", "parallel/block velocity"


def weight_keys(node: str) -> tuple[str, str]:
    """The names of a node's value in a state and in its anchor."""
    return _WEIGHT + node, ANCHOR + _WEIGHT + node


def encoded(
    state: TrainingState, parts: StatePart, frozen: Collection[str] = (), prefix: str = ""
) -> dict[str, Array]:
    """The tensors of some parts of a state, without its anchor's and the `frozen` weights."""
    left_out = {_WEIGHT + node for node in frozen}
    return {
        prefix + name: np.asarray(x)
        for part, name, x in _entries(state)
        if part in parts and x is not None and name not in left_out
    }


def _entries(state: TrainingState) -> Iterator[tuple[StatePart, str, Tensor]]:
    step, exchange = state.step, state.exchange
    for node, x in step.weights.items():
        yield StatePart.WEIGHTS, _WEIGHT + node, x
    for node, kept in step.optimizer.items():
        for name, x in kept.items():
            yield StatePart.OPTIMIZER, f"{_OPTIMIZER}{node}/{name}", x
    for node, x in step.carried.items():
        yield StatePart.OTHER, _CARRIED + node, x
    for node, x in step.averages.items():
        yield StatePart.OTHER, _AVERAGE + node, x
    for name, x in zip(_RESIDUALS, exchange.residuals or (), strict=False):
        yield StatePart.RESIDUALS, name, x
    yield StatePart.OTHER, _PENDING, exchange.pending
    yield StatePart.OTHER, _BLOCK_START, exchange.block_start
    yield StatePart.OTHER, _BLOCK_VELOCITY, exchange.block_velocity


def decoded(
    tensors: Mapping[str, Array], progress: Progress, anchor: Progress | None, *, same_ranks: bool
) -> TrainingState:
    """The state that a file holds. Residuals mean nothing on another number of ranks."""
    optimizer: dict[str, dict[str, Array]] = {}
    for key, x in _under(_OPTIMIZER, tensors).items():
        node, _, name = key.rpartition("/")
        optimizer.setdefault(node, {})[name] = x
    own, stripe = _RESIDUALS
    return TrainingState(
        StepState(
            _under(_WEIGHT, tensors),
            optimizer,
            _under(_CARRIED, tensors),
            _under(_AVERAGE, tensors),
        ),
        progress,
        ExchangeState(
            (tensors[own], tensors[stripe]) if same_ranks and own in tensors else None,
            tensors.get(_PENDING),
            tensors.get(_BLOCK_START),
            tensors.get(_BLOCK_VELOCITY),
        ),
        decoded(_under(ANCHOR, tensors), anchor, None, same_ranks=same_ranks) if anchor else None,
    )


def _under(prefix: str, tensors: Mapping[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
