"""A training that goes on from a checkpoint keeps the encodings that it began with."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from expctl.actions.context.job import Job
from expctl.actions.context.stored_models import run_that_made
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.streams import VALIDATION, Stream
from expctl.graph.analysis.counting import criterion_counts_apart
from expctl.graph.analysis.definitions import definitions
from expctl.graph.model import Model
from expctl.training.checkpoints import identity
from expctl.training.checkpoints.files import Checkpoints
from expctl.training.checkpoints.format1_rates import same_steps
from expctl.training.checkpoints.identity import NODES, TRAINING_DATA, VALIDATION_DATA, Identity
from expctl.training.checkpoints.model_files import epoch_path
from expctl.training.options import SgdOptions
from expctl.training.spec import TrainingSpec


@dataclass(frozen=True)
class Continuation:
    """What a training takes over from the checkpoint beside its `model_path`, if there is one."""

    job: Job
    data_set: str
    latest: Model | None = None
    """The model of the last epoch that ended."""
    streams: Mapping[str, Stream] = field(default_factory=dict)
    """That model's streams, unless the data is no longer the same."""

    @classmethod
    def of(cls, job: Job, data_set: str) -> "Continuation":
        command = job.command
        assert command.model_path is not None
        found = command.settings.make_mode and Checkpoints(command.model_path).outline()
        if not found:
            return cls(job, data_set)
        before, progress = found
        if not (path := epoch_path(command.model_path, progress.epoch)).exists():
            if identity.VERSION in before or progress.epoch:
                return cls(job, data_set)
            # Format 1 has no record of the first epoch's encodings, so that epoch begins again.
            afresh = command.settings.model_copy(update={"make_mode": False})
            return cls(replace(job, command=replace(command, settings=afresh)), data_set)
        latest, declared = job.stored_model(str(path)), job.source.declared()
        names = [name for name in latest.streams if name in declared]
        with suppress(ExpctlError, IndexError):
            if latest.trained_on[-1].content in (None, job.source.content(data_set, names)):
                same = [n for n in names if declared[n].shape in (None, latest.streams[n].shape)]
                return cls(job, data_set, latest, {name: latest.streams[name] for name in same})
        return cls(job, data_set, latest)

    def upgraded_identity(self, spec: TrainingSpec, before: Identity) -> Identity:
        """Format 1's hashes depend on its code, so the nodes and data are compared otherwise."""
        kept = {key: value for key, value in before.items() if not key.startswith((NODES, "sgd."))}
        parts = self._sgd(spec, before) | self._nodes(spec) | self._data(spec, before)
        return kept | parts | {identity.VERSION: spec.identity[identity.VERSION]}

    def _sgd(self, spec: TrainingSpec, before: Identity) -> Identity:
        keys = {key[4:].partition(" ")[0]: v for key, v in before.items() if key.startswith("sgd.")}
        sgd = SgdOptions.model_validate(keys)
        if criterion_counts_apart(spec.model.graph):
            if (changes := same_steps(sgd)).get("learning_rate_per_sample") is not None:
                keys.pop("learning_rate")
            sgd = SgdOptions.model_validate(keys | changes)
        highest = bool(sgd.early_stopping and sgd.early_stopping.maximize)
        return identity.of_sgd(sgd, stops_at_highest=highest)

    def _nodes(self, spec: TrainingSpec) -> Identity:
        now = {key: value for key, value in spec.identity.items() if key.startswith(NODES)}
        if self.latest is None:
            return now
        old, new = definitions(self.latest.graph), definitions(spec.saved_graph or spec.model.graph)
        changed = [name for name in new if old.get(name) != new[name] and NODES + name in now]
        inputs = {node.name for node in spec.model.graph if node.is_input}
        return now | {NODES + name: 0 for name in changed if name not in inputs}

    def _data(self, spec: TrainingSpec, before: Identity) -> Identity:
        now = {key: spec.identity[key] for key in (TRAINING_DATA, VALIDATION_DATA)}
        if bool(before.get(VALIDATION_DATA)) != bool(now[VALIDATION_DATA]):
            now[VALIDATION_DATA] = before.get(VALIDATION_DATA)
        source, names = self.job.source, list(spec.data.streams)
        if run := run_that_made(epoch_path(Path(spec.model_path), 1)):
            for key, data_set in ((TRAINING_DATA, self.data_set), (VALIDATION_DATA, VALIDATION)):
                if now[key] and run.changed_inputs(source.paths(data_set, names)):
                    now[key] = "changed"
        training = spec.model.trained_on[-1]
        then = self.latest.trained_on[-1] if self.latest and run else training
        if then.holdout != training.holdout:
            now["reader.holdout"] = dict(then.holdout)
        if training.split.keys() - {"seed"}:
            raise Refusal.of("reader.split", "this training began with a split by its seed alone")
        if training.split and training.split["seed"] != before["seed"]:
            message = f"this training began with the split of its seed, {before['seed']}"
            advice = "give that here, or use `expctl resume`"
            raise Refusal.of("reader.split.seed", f"{message}; {advice}")
        return now
