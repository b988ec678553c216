"""Runs a search on a model, for minibatches of results and on all ranks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from expctl.core.progress import bar, growing_text
from expctl.core.randomness import keys_for
from expctl.core.settings import Precision
from expctl.core.streams import Array
from expctl.core.timing import spending
from expctl.data.dataset import DataSet
from expctl.evaluation.generation import ctc
from expctl.evaluation.generation.options import GenerateOptions
from expctl.evaluation.generation.search import Found, search, uniform
from expctl.evaluation.generation.task import Task
from expctl.evaluation.scoring import Evaluation
from expctl.parallel.communicator import Communicator

if TYPE_CHECKING:
    from expctl.backends.tf.stepping.stepper import State, Stepper

_SCORES_AT_ONCE, _MOST_AT_ONCE = 2**21, 512
"""Size a minibatch, in scores and in sequences."""
_RECORD_BITS = 40
"""A result's identity is its record's number, with its number among the `count` above these."""


class Continuations:
    """Sequences that a model continues. Past its positions, it reads only the last tokens."""

    def __init__(
        self,
        stepper: "Stepper",
        begin: Callable[[Array, Array], tuple["State", Array]],
        prompts: Array,
        room: int | None,
    ) -> None:
        """`begin` starts some results' sequences from their tokens, of which `room` fit."""
        self._stepper, self._begin, self._room = stepper, begin, room
        self._tokens, self._prompted = prompts, prompts.shape[1]
        self.owners: Array = np.arange(len(prompts))
        self._restart()

    @property
    def added(self) -> Array:
        return self._tokens[:, self._prompted :]

    def _restart(self) -> None:
        first = 0 if self._room is None else max(self._tokens.shape[1] - self._room, 0)
        self._state, self.logs = self._begin(self.owners, self._tokens[:, first:])

    def extend(self, parents: Array, tokens: Array) -> None:
        before, self.owners = self.owners, self.owners[parents]
        self._tokens = np.column_stack([self._tokens[parents], tokens])
        if self._room is not None and self._tokens.shape[1] > self._room:
            self._restart()  # Every token has moved to another position.
            return
        if not np.array_equal(parents, np.arange(len(before))):
            same = np.array_equal(before, self.owners)
            self._state = self._stepper.pick(self._state, parents, same_records=same)
        self._state, self.logs = self._stepper.advance(self._state, tokens)


@dataclass(frozen=True)
class Generator:
    """A result depends on the seed and on its record, and on neither minibatches nor ranks."""

    task: Task
    precision: Precision = "float"
    communicator: Communicator = field(default_factory=Communicator)

    @cached_property
    def stepper(self) -> "Stepper":
        from expctl.backends.tf.stepping.stepper import Stepper

        assert self.task.stepping is not None
        return Stepper(self.task.model, self.task.stepping, self.precision)

    def generate(self, options: GenerateOptions, data: DataSet | None, seed: int) -> list[Found]:
        """`count` results for each record in turn, or for the prompt alone. All ranks get all."""
        self.task.check(options)
        decode = self._searched if self.task.stepping else self._transcribed
        own = decode(options, data, seed)
        with spending("communicating"):
            found = {n: x for part in self.communicator.gather_all(own) for n, x in part.items()}
        return [found[number] for number in range(len(found))]

    def continuations(
        self, data: DataSet | None, records: Array, identities: Array, prompt: list[int], seed: int
    ) -> Continuations:
        """A sequence for each of these records, which begins with the prompt."""
        stepping = self.task.stepping
        assert stepping is not None

        def begin(owners: Array, tokens: Array) -> tuple["State", Array]:
            return self.stepper.start(data, records[owners], tokens, seed, identities[owners])

        room = None if stepping.pace else self.task.positions
        if room is not None and not stepping.leader:
            room -= 1  # The token that is being chosen has a position too.
        prompts = np.tile(np.array(prompt, np.int32), (len(records), 1))
        return Continuations(self.stepper, begin, prompts, room)

    def _searched(
        self, options: GenerateOptions, data: DataSet | None, seed: int
    ) -> dict[int, Found]:
        task, ranks = self.task, self.communicator
        prompt, ends = task.prompt(options), task.ends(options)
        pace = task.stepping and task.stepping.pace
        lengths = data.lengths(pace) if data and pace else None
        total = (len(data) if data else 1) * options.count
        rows = min(_SCORES_AT_ONCE // task.model.graph[task.scores].size, _MOST_AT_ONCE)
        size = options.minibatch_size or max(rows // options.width, 1)
        found: dict[int, Found] = {}
        with bar("generating", total) as advance, growing_text() as show:

            def watch(added: Array) -> None:
                show(lambda: task.spelling.text([*task.typed(prompt), *added.tolist()]))

            for first in range(ranks.rank * size, total, ranks.size * size):
                numbers = np.arange(first, min(first + size, total))
                records, repeats = np.divmod(numbers, options.count)
                identities = records + (repeats << _RECORD_BITS)
                most = np.full(len(numbers), options.max_length)
                limits = most if lengths is None else lengths[records]
                sequences = self.continuations(data, records, identities, prompt, seed)
                draws = partial(uniform, seed, identities)
                results = search(sequences, options, ends, limits, draws, watch)
                found |= zip(numbers.tolist(), results, strict=True)
                advance(ranks.size * size)
        return found

    def _transcribed(
        self, options: GenerateOptions, data: DataSet | None, seed: int
    ) -> dict[int, Found]:
        task, found = self.task, {}
        classes, labels = (task.model.graph[name].size for name in (task.scores, task.target))
        blank = task.blank % classes
        parts = Evaluation(self.precision, self.communicator, seed).predict(
            task.model, data, [task.scores], minibatch_size=options.minibatch_size, shared=True
        )
        with bar("decoding", len(data) if data else 1) as advance:
            for part in parts:
                scores = part.values[task.scores]
                assert scores.offsets is not None
                logs = scores.dense().astype(np.float64)
                logs -= np.logaddexp.reduce(logs, axis=1, keepdims=True)
                if labels < classes != blank + 1:
                    logs[:, labels] = -np.inf  # No label has this class.
                pieces = np.split(logs, scores.offsets[1:-1])
                for record, frames in zip(part.records.tolist(), pieces, strict=True):
                    for repeat in range(options.count):
                        bits = keys_for(seed, f"frames {record} {repeat}", np.arange(len(frames)))
                        decoded = ctc.decode(frames, blank, options, (bits + 0.5) / 2**32)
                        found[record * options.count + repeat] = decoded
                advance(len(pieces) * self.communicator.size)
        return found
