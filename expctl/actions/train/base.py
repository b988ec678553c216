"""What `train` and `adapt` share: from a first model to a finished training."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from expctl.actions.base import Action
from expctl.actions.context.best import parse_best
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.networks import source_for
from expctl.actions.context.preview import Preview
from expctl.actions.train.checks import check_sgd, check_training, training_roots, training_streams
from expctl.actions.train.continuation import Continuation
from expctl.actions.train.results import FirstValues, TrainedModel
from expctl.actions.train.slips import warn_of_slips
from expctl.core.errors import ExpctlError, MalformedData
from expctl.core.streams import VALIDATION, Stream
from expctl.graph.analysis.directions import declared
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.training.checkpoints.files import Checkpoints
from expctl.training.checkpoints.model_files import split_epoch
from expctl.training.learners import with_criteria
from expctl.training.selection import direction_problems
from expctl.training.spec import TrainingSpec


class TrainingAction(Action):
    """An action that trains a model into `model_path`."""

    all_ranks = True
    trains = True
    computes = True

    data: str = "train"
    """The data set to train on."""

    @abstractmethod
    def outline(self, preview: Preview) -> Model:
        """The outline of the model that training will save."""

    @abstractmethod
    def first_model(self, job: Job, known: Mapping[str, Stream]) -> tuple[Model, FirstValues]:
        """The model with its first values, and where they came from.

        `known` are the streams of a training that goes on.
        """

    def trained_model(self, model: Model) -> Model:
        """The model with anything that only its training needs."""
        return model

    def declare(self, command: CommandSpec) -> Declaration:
        path, validated = command.model_path, VALIDATION in command.new_source().data_sets
        feeds = {VALIDATION: _validation_streams} if validated else {}
        return Declaration(
            nodes=partial(training_roots, criteria=command.sgd.criteria),
            data=self.data,
            feeds={**feeds, self.data: training_streams},
            writes={"model_path": path} if path and not parse_best(path) else {},
        )

    def check(self, preview: Preview) -> None:
        command = preview.command
        check_sgd(preview)
        path = command.model_path
        if path is None or parse_best(path):
            raise preview.refusal(
                "model_path", "training needs a file to write; see also init_from"
            )
        if (replaced := preview.earlier.file(path)) and replaced.epochs:
            message = f"{replaced.command} also trains into {path}; give each its own model_path"
            preview.problem("model_path", message)
        model = _as_configured(self.outline(preview), command)
        preview.makes_model(path, self._as_trained(preview, model))
        check_training(preview, model)
        warn_of_slips(preview, model)
        preview.problems += direction_problems(model.graph, command.sgd)
        if not command.settings.make_mode or preview.problems:
            return
        if not Checkpoints(path).files():
            if Path(path).exists() and not replaced:
                hint = "set make_mode=false to replace it, or train from it with init_from"
                preview.problem("model_path", f"{path} has no checkpoint to continue from; {hint}")
        elif not preview.waits:
            try:
                self._spec(Job(command, results=preview.results))[0].check_continues()
            except MalformedData as error:
                preview.warn("reader.files", f"{error}; the command will fail there")

    def _as_trained(self, preview: Preview, model: Model) -> Model:
        """The outline with this training's records, so that later commands are checked now."""
        streams = {n: model.streams[n] for n in training_streams(model) if n in model.streams}
        with suppress(ExpctlError):  # Other checks say what is wrong with the data.
            if all(
                Path(path).exists() for path in preview.source.paths(self.data, streams).values()
            ):
                training = source_for(preview.source, model).training_on(self.data, streams)
                return replace(model, trained_on=(*model.trained_on, training))
        return model

    def _spec(self, job: Job) -> tuple[TrainingSpec, FirstValues]:
        command, begun = job.command, Continuation.of(job, self.data)
        job = begun.job
        first, origin = self.first_model(job, begun.streams)
        first = _as_configured(first, command)
        model = self.trained_model(first)
        saved: Graph | None = None if model is first else first.graph
        model, data = job.data(model)
        validation = None
        if VALIDATION in job.source.data_sets:
            _, validation = job.data(model, VALIDATION)
        assert data is not None and command.model_path is not None
        training = source_for(job.source, model).training_on(self.data, data.streams, data)
        spec = TrainingSpec(
            replace(model, trained_on=(*model.trained_on, training)),
            data,
            validation,
            command.sgd,
            job.command.settings,
            command.model_path,
            command.reader.shuffle,
            command.reader.bucket,
            saved,
            begun.upgraded_identity,
        )
        return spec, origin

    def run(self, job: Job) -> TrainedModel:
        from expctl.training.loop import Trainer

        spec, origin = self._spec(job)
        if origin.init_from:
            origin.init_from.announce()
        return TrainedModel(origin, Trainer(spec, job.communicator, job.monitor).train())


def _validation_streams(model: Model) -> list[str]:
    return model.graph.records_from(model.graph.reported)


def _as_configured(model: Model, command: CommandSpec) -> Model:
    """The model with the directions and the learners' criteria that the command gives it."""
    return replace(model, graph=with_criteria(declared(model.graph, command.network), command.sgd))


def refuse_own_input(preview: Preview, key: str, path: str) -> None:
    """Training clears its own epochs and model, so it cannot start from one of them."""
    source, target = Path(path).resolve(), Path(preview.command.model_path or "").resolve()
    best = parse_best(path)
    if target in (source, (split_epoch(source) or [None])[0]) or (
        best and best[0] == preview.command.name
    ):
        raise preview.refusal(
            key, f"{path} is what this command writes; give it another model_path"
        )
