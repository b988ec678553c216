"""The check that nothing a run writes replaces an input, another output or a user's own file."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from expctl.actions.base import Command
from expctl.config.tree import Config
from expctl.core.errors import Problem
from expctl.core.files import YAML_SUFFIXES
from expctl.core.settings import Settings
from expctl.plan.inputs import Input, files_in, kind_of, listed_inputs, named_inputs
from expctl.runs.display.log import stderr_path
from expctl.runs.records.folder import CONFIG, LOCK, RECORDS
from expctl.runs.records.history import RecordedOutputs, holds_run
from expctl.training.checkpoints.files import Checkpoints
from expctl.training.checkpoints.model_files import (
    checkpoint_folder,
    epoch_files,
    saved_epochs,
    split_epoch,
)

_MAY_REMAKE = {
    "output_model_path": ("model",),
    "vocab_path": ("labels",),
    "word_to_class_path": ("labels", "values"),
    "class_to_index_path": ("labels", "values"),
}
"""The keys that are there to make an input, and the kinds of input that they make."""


@dataclass(frozen=True)
class Output:
    """A file that a run writes, and the key that names it."""

    key: str
    path: str
    command: Command | None = None
    """The command that writes it; None for the run's own records."""

    @property
    def field(self) -> str:
        """The key within its block."""
        inner = self.key.removeprefix(f"{self.command.name}.") if self.command else self.key
        return inner.partition(".")[0]

    @property
    def is_default(self) -> bool:
        """Whether its name is expctl's choice, and not the user's."""
        return self.command is not None and getattr(self.command.action, self.field, "") is None

    @property
    def is_trained(self) -> bool:
        return self.command is not None and self.command.action.trains and self.is_model_path

    @property
    def is_model_path(self) -> bool:
        return self.field == "model_path"


@dataclass(frozen=True)
class Overwrites:
    """Finds outputs that would replace an input or each other, by file and not by name."""

    config: Config
    """The resolved config."""
    config_dir: str | Path
    settings: Settings
    commands: Sequence[Command]
    reads: Mapping[str, str]
    """What is read as it is now, because no earlier command makes it."""
    writes: Sequence[Output]

    def problems(self) -> list[Problem]:
        """The gravest problem of each key."""
        first: dict[str, Problem] = {}
        for problem in (*self._of_inputs(), *self._of_own_files(), *self._of_outputs()):
            first.setdefault(problem.key, problem)
        return list(first.values())

    @cached_property
    def _folder(self) -> Path:
        return Path(self.settings.run_dir or ".")

    @cached_property
    def _recorded(self) -> RecordedOutputs:
        return RecordedOutputs(self._folder)

    @cached_property
    def _records(self) -> list[Output]:
        logs = [self._folder / "logs" / "rank0.log", *self._folder.glob("logs/rank[1-9]*.log")]
        paths = [*(self._folder / name for name in RECORDS), *logs]
        return [Output("run_dir", str(path)) for path in paths]

    @cached_property
    def _outputs(self) -> list[Output]:
        outputs = [*self._records, *self.writes]
        if self.settings.stderr is not None:
            log = stderr_path(self.settings.stderr, [command.name for command in self.commands])
            of_ranks = (p for p in log.parent.glob("*.logrank*") if p.name.startswith(log.name))
            outputs += [Output("stderr", str(path)) for path in (log, *of_ranks)]
        if self.settings.done_file is not None:
            outputs.append(Output("done_file", self.settings.done_file))
        return outputs

    def _of_inputs(self) -> Iterator[Problem]:
        at_stake: dict[tuple[int, int], list[Output]] = defaultdict(list)
        for output in self._outputs:
            for path in _replaced_files(output):
                if identity := _identity(path):
                    at_stake[identity].append(replace(output, path=path))
                    if output.field != "run_dir" and Path(path).resolve().suffix in YAML_SUFFIXES:
                        yield _overwrites(output, Input("an experiment", path, "experiment"))
        if not at_stake:
            return

        def clashes(inputs: Iterable[Input]) -> Iterator[tuple[Output, Input]]:
            for each in inputs:
                for output in at_stake.get(_identity(each.path) or (0, 0), ()):
                    if not self._may_replace(output, each):
                        yield output, each

        for output, read in clashes(Input(k, path, kind_of(k)) for k, path in self.reads.items()):
            yield _overwrites(output, read)
        for output, named in clashes(named_inputs(self.config, self.config_dir)):
            if _is_own_source(output) or not self._recorded.is_unchanged(output.path):
                yield _overwrites(output, named)
        # Lists can be long, so they are read only for a file that no run in this folder has made.
        for identity, outputs in list(at_stake.items()):
            if all(self._is_own(output) for output in outputs):
                del at_stake[identity]
        for output, listed in clashes(listed_inputs(self.config) if at_stake else ()):
            yield _overwrites(output, listed)

    def _is_own(self, output: Output) -> bool:
        if output.field == "run_dir":
            return holds_run(self._folder)
        if output.is_trained and _has_checkpoints(output):
            return True
        return self._recorded.is_unchanged(output.path)

    def _may_replace(self, output: Output, each: Input) -> bool:
        if output.command is None:
            return each.kind == "experiment" and output.field == "run_dir"
        if output.is_model_path and each.kind == "model":
            if self.reads.get(each.key) == each.path:  # Only going on with a training replaces it.
                return output.command.settings.make_mode and _has_checkpoints(output)
            is_own_model = _identity(output.command.model_path or "") == _identity(each.path)
            return _has_checkpoints(output) or (is_own_model and each.key.endswith("model_path"))
        if output.command.action_name == "create_label_map":
            return each.kind == "labels"
        return each.kind in _MAY_REMAKE.get(output.field, ()) and not output.is_default

    def _of_own_files(self) -> Iterator[Problem]:
        """The user's files that happen to bear a name of expctl's choosing."""
        advice = "which the run would replace; move it, or choose another"
        for record in () if holds_run(self._folder) else self._records:
            # A run that was killed as it began has only its lock and its config.
            begun = Path(record.path).name == CONFIG and (self._folder / LOCK).exists()
            if os.path.lexists(record.path) and not begun:
                name = Path(record.path).relative_to(self._folder)
                yield Problem("run_dir", f"{self._folder} has a {name} of yours, {advice}")
        for output in self.writes:
            path = output.path
            if output.is_default and _identity(path) and path not in self._recorded:
                yield Problem(output.key, f"{path} is a file of yours, {advice} path")
            elif output.is_trained and self.settings.make_mode:
                epochs = [*saved_epochs(path).values()]
                if epochs and not (checkpoint_folder(path).exists() or os.path.lexists(path)):
                    hint = "set make_mode=false to replace it, or train from it with init_from"
                    message = f"{epochs[-1]} has no checkpoint to continue from; {hint}"
                    yield Problem(output.key, message)

    def _of_outputs(self) -> Iterator[Problem]:
        trained = {Path(os.path.realpath(o.path)): o for o in self.writes if o.is_trained}
        checkpoints = {checkpoint_folder(path): output for path, output in trained.items()}
        writers: dict[Path, Output] = {}
        for output in self._outputs:
            path = Path(os.path.realpath(output.path))
            model, _ = split_epoch(path) or (Path(), 0)
            beside = trained.get(model) or checkpoints.get(path) or checkpoints.get(path.parent)
            other = writers.setdefault(path, beside or output)
            changes_model = (
                output.is_model_path
                or (output.field == "output_model_path" and not output.is_default)
            ) and other.field.endswith("model_path")
            if other.key != output.key and not changes_model:
                owner = "the run" if other.key == "run_dir" else other.key
                message = f"this would overwrite {output.path}, which {owner} writes"
                yield Problem(output.key, f"{message}; choose another path")


def _replaced_files(output: Output) -> Iterator[str]:
    """The file itself, and those that are removed or replaced along with it."""
    yield output.path
    if output.is_trained:
        yield from map(str, epoch_files(output.path))
        yield from map(str, Checkpoints(output.path).own_files())
    elif output.command and Path(output.path, "saved_model.pb").exists():
        yield from files_in(output.path)


def _is_own_source(output: Output) -> bool:
    """Whether it is the model or the data from which its own command makes it."""
    if (command := output.command) is None:
        return False
    files = command.reader.files
    data = files.get(getattr(command.action, "data", None) or "train") or files.get("train") or {}
    sources = [command.model_path or "", *([data] if isinstance(data, str) else data.values())]
    return _identity(output.path) in map(_identity, sources)


def _has_checkpoints(output: Output) -> bool:
    assert output.command is not None
    return output.is_trained and bool(Checkpoints(output.command.model_path or "").files())


def _identity(path: str) -> tuple[int, int] | None:
    """What all the names of a file have in common. None unless it is an ordinary file."""
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    found = os.stat(path)  # noqa: PTH116
    return found.st_dev, found.st_ino


def _overwrites(output: Output, each: Input) -> Problem:
    role = f"{each.key} file" if each.kind == "experiment" else f"an input ({each.key})"
    return Problem(output.key, f"this would overwrite {each.path}, {role}; choose another path")
