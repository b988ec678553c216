"""`generate`: the sequences that a model produces from a prompt or from other streams."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from expctl.actions.base import Action
from expctl.actions.context.base import CommandContext
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import WrittenFiles
from expctl.core.errors import Problem, Refusal
from expctl.core.progress import printable
from expctl.data.dataset import DataSet
from expctl.data.format import MissingStream
from expctl.data.writers.base import STANDARD_OUTPUT
from expctl.evaluation.details import records_hash
from expctl.evaluation.generation.generator import Generator
from expctl.evaluation.generation.options import GenerateOptions
from expctl.evaluation.generation.results import spelled, write_results
from expctl.evaluation.generation.samples import chosen_samples, true_sequences
from expctl.evaluation.generation.scores import DIRECTIONS, sequence_scores
from expctl.evaluation.generation.task import Task
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.stepping import predicted_tokens
from expctl.metrics.base import Direction

log = logging.getLogger(__name__)

_MOST_LOGGED = 5


@dataclass(frozen=True)
class GenerateResult(WrittenFiles):
    """The file of the results, and their scores if the data has the true sequences."""

    samples: int
    metrics: dict[str, float] | None = None
    directions: dict[str, Direction] | None = None
    details: dict[str, Any] | None = None
    """For reports. The run stores them apart, in details.json."""


class Generate(GenerateOptions, Action):
    """Produce sequences token by token, or decode a `ctc` model, and score them if possible."""

    all_ranks = True
    computes = True
    own_scores = DIRECTIONS

    data: str | None = None
    """The data set with the other streams, such as a source sentence; it may lack the predicted
    one. Default: `test`, if the model reads any other stream."""

    def declare(self, command: CommandSpec) -> Declaration:
        path = self._path(command)
        return Declaration(
            nodes=_scores,
            data=self.data,
            feeds={self._data_set: partial(self._streams, command)},
            writes={} if path == STANDARD_OUTPUT else {"output_path": path},
        )

    def check(self, preview: Preview) -> None:
        task = Task.of(preview.model(), preview.command.reader)
        if self._may_have_truth(preview, task):
            preview.reads_data(preview.source, self._data_set, [task.target])
        stream = task.model.streams[task.target]
        is_read = bool(stream.labels or stream.read_as)  # Else its vocabulary may be yet to come.
        with _in_block(preview.command):
            task.check(self)
            if is_read or not isinstance(self.end, str):
                task.end(self)
            if is_read or (self.prompt and not isinstance(self.prompt, str)):
                task.prompt(self)
            for doubt in task.doubts(self):
                preview.warn(doubt.key, doubt.message)

    def run(self, job: Job) -> GenerateResult:
        task, data = self._open(job)
        settings, path = job.command.settings, self._path(job.command)
        generator = Generator(task, settings.precision, job.communicator)
        with _in_block(job.command):
            given = data.only(task.given) if data and task.given else data
            found = generator.generate(self, given, settings.seed)
        files, end = list(job.declared.writes.values()), task.end(self)
        result = GenerateResult(job.model_path, files, len(found))
        if not job.communicator.is_main:
            return result
        results, prompt = spelled(task, found), task.typed(task.prompt(self))
        write_results(path, results)
        whole = [[*prompt, *each.tokens] for each in results]
        if files:
            for tokens in whole[: _MOST_LOGGED * (data is None)]:
                log.info("%s\n", printable(task.spelling.text(tokens)))
            log.info("Written to %s", path)
        if task.is_free and end is not None and (cut := sum(each.is_cut for each in found)):
            log.info("%d of %d reached max_length before their end.", cut, len(found))
        true = true_sequences(task, data, end) if data and task.target in data.streams else None
        details: dict[str, Any] = {"samples": chosen_samples(task, data, whole, true, self.count)}
        if data is None or true is None:
            return replace(result, details=details)
        # What the vocabulary lacks is not matched by the token that stands for it.
        unknown = task.spelling.unknown
        known = [[-1 if token == unknown else token for token in tokens] for tokens in true]
        metrics = sequence_scores(whole, [tokens for tokens in known for _ in range(self.count)])
        log.info("%s", "; ".join(f"{name} = {value:.6g}" for name, value in metrics.items()))
        details |= {"data_set": self._data_set, "records": records_hash(data, 0)}
        return replace(result, metrics=metrics, directions=dict(DIRECTIONS), details=details)

    @property
    def _data_set(self) -> str:
        return self.data or "test"

    def _path(self, command: CommandSpec) -> str:
        return self.output_path or command.default_path(".txt")

    def _streams(self, command: CommandSpec, model: Model) -> list[str]:
        """Those that the data must hold. With no others, the true one counts its records."""
        task = Task.of(model, command.reader)
        return task.given or [task.target] * (self.data is not None)

    def _may_have_truth(self, context: CommandContext, task: Task) -> bool:
        source, names = context.source, [task.target]
        return (
            bool(task.given)
            and task.target in source.reader.streams
            and self._data_set in source.data_sets
            and not source.problems(self._data_set, names)
            and all(map(context.finds, source.paths(self._data_set, names).values()))
        )

    def _open(self, job: Job) -> tuple[Task, DataSet | None]:
        """The task and its data, with the true sequences if the data has them."""
        model, reader = job.model(), job.command.reader
        task, opened = Task.of(model, reader), None
        if self._may_have_truth(job, task):
            with suppress(MissingStream):
                opened = job.open(self._data_set, model, [*task.given, task.target])
        model, data = opened or job.data(model, self._data_set)
        return Task.of(model, reader), data


def _scores(graph: Graph) -> list[str]:
    return [predicted_tokens(graph).scores.name]


@contextmanager
def _in_block(command: CommandSpec) -> Iterator[None]:
    """Gives a refusal of the action's own keys the command's name."""
    try:
        yield
    except Refusal as refusal:
        problems = (Problem(f"{command.name}.{p.key}", p.message) for p in refusal.problems)
        raise Refusal(problems) from None
