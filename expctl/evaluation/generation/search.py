"""Greedy choice, sampling and beam search, as one loop over many results at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.randomness import keys_for
from expctl.core.streams import Array
from expctl.evaluation.generation.options import GenerateOptions


@dataclass(frozen=True)
class Found:
    """The tokens of one result, without its end."""

    tokens: list[int]
    log_probability: float
    is_cut: bool = False
    """Whether it reached its limit before an end."""


class Sequences(Protocol):
    """Unfinished sequences of one length, in the order of the results that they are for."""

    owners: Array
    """The result that each is for."""
    logs: Array
    """The log-probability of each next token: [sequences, tokens]."""

    @property
    def added(self) -> Array:
        """The tokens after the prompt: [sequences, length]."""

    def extend(self, parents: Array, tokens: Array) -> None:
        """Become these of the sequences, each with one token more."""


def search(
    sequences: Sequences,
    options: GenerateOptions,
    end_tokens: Sequence[int],
    limits: Array,
    draws: Callable[[int], Array],
    watch: Callable[[Array], None] | None = None,
) -> list[Found]:
    """The best sequence for each result, of at most its `limits` tokens.

    `draws` gives each result's random number for a length. `watch` sees the first one grow.
    """
    width, penalty = options.width, options.length_penalty
    found = [Found([], 0.0)] * len(limits)
    best, totals = np.where(limits > 0, -np.inf, np.inf), np.zeros(len(limits))
    for length in count(1):
        logs, owners = sequences.logs, sequences.owners
        require_numbers(logs)
        if options.method == "sample":
            tokens = sampled(logs, options, draws(length)[owners])[:, None]
        else:
            tokens = likeliest(logs, width + len(end_tokens) * (options.method == "beam"))
        totals = (totals[:, None] + np.take_along_axis(logs, tokens, 1)).ravel()
        parents = np.arange(tokens.size) // tokens.shape[1]
        order = np.lexsort((-totals, owners[parents]))
        parents, tokens, totals = parents[order], tokens.ravel()[order], totals[order]
        owners = owners[parents]
        ends = np.isin(tokens, end_tokens)
        stops = ends | (length >= limits[owners])
        for at in np.flatnonzero(stops & (_places(owners) < width)):
            if (worth := totals[at] / length**penalty) > best[owners[at]]:
                own = [*sequences.added[parents[at]].tolist(), int(tokens[at])]
                best[owners[at]] = worth
                found[owners[at]] = Found(own[: length - ends[at]], float(totals[at]), not ends[at])
        # No further token raises a total, so a sequence is worth at most this.
        hopes = totals / np.maximum(limits[owners], 1.0) ** penalty
        going = np.flatnonzero(~stops & (hopes > best[owners]))
        going = going[_places(owners[going]) < width]
        if not len(going):
            break
        totals = totals[going]
        sequences.extend(parents[going], tokens[going])
        if watch and sequences.owners[0] == 0:
            watch(sequences.added[0])
    return found


def require_numbers(logs: Array) -> None:
    if np.isnan(logs.max(initial=0)):
        raise ExpctlError("the model's scores are not numbers, so no token can be chosen")


def _places(owners: Array) -> Array:
    """The place of each among its equals in a sorted array."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)


def likeliest(logs: Array, most: int) -> Array:
    """Each row's best tokens, by falling score."""
    if most == 1:
        best: Array = logs.argmax(axis=1)[:, None]
        return best
    most = min(most, logs.shape[1])
    tokens = np.sort(np.argpartition(-logs, most - 1, axis=1)[:, :most], axis=1)
    order = np.argsort(-np.take_along_axis(logs, tokens, 1), axis=1, kind="stable")
    return np.take_along_axis(tokens, order, 1)


def sampled(logs: Array, options: GenerateOptions, draws: Array) -> Array:
    """A token for each row, from a number between 0 and 1. `top_p` is of what `top_k` leaves."""
    tokens = np.broadcast_to(np.arange(logs.shape[1]), logs.shape)
    if options.top_k or options.top_p < 1:
        tokens = likeliest(logs, options.top_k or logs.shape[1])
        logs = np.take_along_axis(logs, tokens, 1)
    weights = np.exp((logs - logs.max(axis=1, keepdims=True)) / np.float64(options.temperature))
    sums, rows = weights.cumsum(axis=1), np.arange(len(logs))
    last = (sums < options.top_p * sums[:, -1:]).sum(axis=1)
    chosen: Array = tokens[rows, (sums < (draws * sums[rows, last])[:, None]).sum(axis=1)]
    return chosen


def uniform(seed: int, identities: Array, step: int) -> Array:
    """A number between 0 and 1 for each result, which depends on no other result."""
    draws: Array = (keys_for(seed, f"token {step}", identities) + 0.5) / 2**32
    return draws
