"""`ensemble`: one model whose outputs are the mean of several models'."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from glob import glob, has_magic
from pathlib import Path

from pydantic import Field

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.outputs import OUTPUT_MODEL, output_model, save_changed
from expctl.actions.context.preview import Deferred, Preview
from expctl.actions.context.results import ResultFields
from expctl.actions.context.stored_models import with_reader_keys
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.options import FilePath, OneOrMore
from expctl.core.streams import Stream
from expctl.data.trained_reader import differing_keys
from expctl.graph.model import Model
from expctl.graph.transforms.ensembles import ensemble_of
from expctl.runs.records.stored import open_run, run_folders

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnsembleResult(ResultFields):
    """The models that an ensemble was made of, and its own file."""

    members: list[str]
    files: list[str]
    parameters: int


class Ensemble(Action):
    """Make one model whose outputs are the mean of several models'."""

    models: OneOrMore[FilePath] = Field(min_length=1)
    """Paths, globs, or the folders of sweeps and runs, which stand for the models they trained."""
    output_model_path: FilePath | None = None
    """Default: `${run_dir}/<command>.safetensors`."""

    def declare(self, command: CommandSpec) -> Declaration:
        return Declaration(model=False, writes=output_model(command, self.output_model_path))

    def check(self, preview: Preview) -> None:
        output = preview.declared.writes[OUTPUT_MODEL]
        try:
            paths = self._members(output, preview.earlier.files, partial(preview.warn, "models"))
            members = {x: preview.stored_model(x, f"models.{n}") for n, x in enumerate(paths)}
            preview.makes_model(output, _ensemble(members))
        except Refusal:
            raise
        except ExpctlError as error:
            if preview.waits:  # A member's encodings are not known until it is trained.
                raise Deferred from error
            raise preview.refusal("models", str(error)) from error

    def run(self, job: Job) -> EnsembleResult:
        paths = self._members(job.declared.writes[OUTPUT_MODEL], (), log.debug)
        members = {path: job.stored_model(path) for path in map(job.resolve, paths)}
        model, first = _ensemble(members), next(iter(members.values())).graph
        log.info("The members are %s.", ", ".join(members))
        if lost := [x for x in (*first.reported, *first.outputs) if x not in model.graph]:
            log.warning("Left out, as no function of the mean prediction: %s.", ", ".join(lost))
        saved = save_changed(job, model)
        return EnsembleResult(list(members), saved.files, saved.parameters)

    def _members(
        self, output: str, coming: Collection[Path], warn: Callable[[str], None]
    ) -> list[str]:
        """Each model's path once. `coming` are the files that earlier commands will make."""
        found: dict[Path, str] = {}
        for entry in self.models:
            places = [entry]
            if has_magic(entry) and not Path(entry).exists():
                pattern = str(Path(entry).resolve())
                promised = (str(path) for path in coming if path.match(pattern))
                present = glob(entry, recursive=True)  # noqa: PTH207  (it may be absolute)
                places = sorted({*present, *promised})
                places = [x for x in places if Path(x).resolve() != Path(output).resolve()]
            paths = [path for place in places for path in _models_at(place, warn)]
            if not paths:
                raise ExpctlError(f"there is no trained model at {entry}")
            found |= {Path(path).resolve(): path for path in paths}
        if len(found) < 2:
            raise ExpctlError(f"an ensemble needs several models, and there is only {paths[0]}")
        return list(found.values())


def _ensemble(members: Mapping[str, Model]) -> Model:
    """Of the models at these paths. One reader feeds them all, so theirs must have agreed."""
    members = {x: with_reader_keys(m, x) if Path(x).is_file() else m for x, m in members.items()}
    model = ensemble_of(members)
    first: dict[str, tuple[str, Stream]] = {}
    for path, member in members.items():
        for name, stream in member.streams.items():
            earlier, known = first.setdefault(name, (path, stream))
            if keys := differing_keys(known, stream):
                raise ExpctlError(
                    f"{path} and {earlier} differ in {' and '.join(keys)}; "
                    "train the members with one reader on the same data"
                )
    return model


def _models_at(place: str, warn: Callable[[str], None]) -> Iterator[str]:
    """A file itself, or for each run in a folder the model of its last training."""
    if not Path(place).is_dir():
        yield place
        return
    for run in map(open_run, run_folders([Path(place)])):
        trainings, models = list(run.trained_models()), run.models()
        if trainings and trainings[-1] in models:
            yield str(models[trainings[-1]])
        elif trainings:
            warn(f"{run.folder} is no member, since its training did not end with a model")
