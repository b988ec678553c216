"""The plan: a frozen config, checked and resolved into the commands that the runner walks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from expctl.actions.base import Command
from expctl.config import tree
from expctl.config.bundled import BUNDLED_DATA
from expctl.config.interpolation import resolve
from expctl.config.schema import DEFAULT_MODEL_PATH, SECTIONS
from expctl.config.tree import Config
from expctl.config.validation import validated
from expctl.core.errors import Problem, Refusal
from expctl.core.plugins import naming_plugins
from expctl.core.settings import Settings
from expctl.plan.blocks import BlockReader
from expctl.plan.objective import objective_problems
from expctl.plan.outlines import Outline, check_commands, files_read
from expctl.plan.overwrites import Output, Overwrites
from expctl.runs.records.folder import new_folder


@dataclass(frozen=True)
class Plan:
    """Everything that a run will do."""

    settings: Settings
    """The top-level settings, with `name` and `run_dir` filled in."""
    commands: tuple[Command, ...]
    """A command for each action of each listed block, in order."""
    config: Mapping[str, Any]
    """The composed config, with `${run_dir}`, `${config_dir}` and `${oc.env:...}` unresolved."""
    config_dir: str
    """The absolute folder of the experiment file."""
    reads: Mapping[str, str]
    """Dotted key to each file or folder that is read and that no earlier command makes."""
    writes: Mapping[str, str]
    """Dotted key to each file that is written."""
    outlines: tuple[Outline, ...] = ()
    """What the check found out about each command."""
    warnings: tuple[Problem, ...] = ()
    listings: Mapping[str, Callable[[], list[str]]] = field(default_factory=dict, compare=False)
    """For a data file that may list other files: what gives them all."""

    @property
    def run_dir(self) -> Path:
        assert self.settings.run_dir is not None
        return Path(self.settings.run_dir)

    @property
    def total_epochs(self) -> int:
        return sum(command.epochs for command in self.commands)

    def with_settings(self, **changes: Any) -> "Plan":
        """The plan with other settings of where it runs, on which no check depends."""
        settings = self.settings.model_copy(update=changes)
        commands = tuple(replace(command, settings=settings) for command in self.commands)
        return replace(self, settings=settings, commands=commands)


@naming_plugins()
def make_plan(
    config: Mapping[str, Any],
    config_dir: str | Path,
    run_dir: str | Path | None = None,
    *,
    to_run: bool = True,
) -> Plan:
    """Check a frozen config, or raise a `Refusal` with all of its problems. Changes no file.

    `run_dir` wins over the config's. With neither, a new folder under `outputs/<name>/` is named.
    `config.yaml_files.dump_yaml` and `read_yaml` store a config and read it back.
    A plan that is not `to_run` only tells what a config means, so it may name any file as output.
    """
    folder = choose_run_dir(config, config_dir) if run_dir is None else str(run_dir)
    written = {"model_path": DEFAULT_MODEL_PATH, **config, "run_dir": None}
    resolved, unresolved = resolve(written, {**known_folders(config_dir), "run_dir": folder})
    blocks = BlockReader({**resolved, "run_dir": folder})
    outlines = check_commands(blocks.commands)
    reads = files_read(outlines)
    writes = [Output(key, path, o.command) for o in outlines for key, path in o.writes.items()]
    found = [*blocks.problems, *_run_dir_problems(folder)]
    found += _problems_of(outlines, blocks, resolved)
    if to_run:
        found += Overwrites(
            resolved, config_dir, blocks.settings, blocks.commands, reads, writes
        ).problems()
    if not found:
        found += objective_problems(blocks.settings.objective, outlines)
    problems = [problem for path, problem in unresolved.items() if path[0] not in blocks.unlisted]
    problems += [p for p in found if not any(_is_within(p.key, u.key) for u in unresolved.values())]
    if problems:
        raise Refusal(problems)
    return Plan(
        settings=blocks.settings,
        commands=tuple(blocks.commands),
        config=config,
        config_dir=str(Path(config_dir).absolute()),
        reads=reads,
        writes=_by_key(writes),
        outlines=tuple(outlines),
        warnings=tuple(dict.fromkeys(warning for o in outlines for warning in o.warnings)),
        listings={path: each for o in reversed(outlines) for path, each in o.listings.items()},
    )


def choose_run_dir(config: Mapping[str, Any], config_dir: str | Path) -> str:
    """The config's `run_dir`, or the name of a folder that does not exist yet."""
    resolved = resolved_for("run_dir", config, known_folders(config_dir))
    given = resolved.get("run_dir")
    if given is not None:
        return str(validated(Settings, {"run_dir": given}).run_dir)
    return str(new_folder(str(resolved.get("name"))[:100]))


def resolved_for(key: str, config: Mapping[str, Any], folders: Mapping[str, str]) -> Config:
    """The config as far as it resolves, or a `Refusal` if this top-level key does not."""
    resolved, unresolved = resolve(config, folders)
    if problem := unresolved.get((key,)):
        raise Refusal([problem])
    return resolved


def resolved_config(config: Mapping[str, Any], config_dir: str | Path) -> Config:
    """The config with every interpolation resolved, secrets too: for showing, never for storing."""
    folder = choose_run_dir(config, config_dir)
    resolved, unresolved = resolve(config, {**known_folders(config_dir), "run_dir": folder})
    if unresolved:
        raise Refusal(unresolved.values())
    return resolved


def known_folders(config_dir: str | Path) -> dict[str, str]:
    return {"config_dir": str(Path(config_dir).absolute()), "bundled_data": str(BUNDLED_DATA)}


def _run_dir_problems(folder: str) -> Iterator[Problem]:
    path = Path(folder).absolute()
    if not (existing := next(p for p in (path, *path.parents) if p.exists())).is_dir():
        yield Problem("run_dir", f"{existing} is a file, not a folder")


def _by_key(writes: list[Output]) -> dict[str, str]:
    """The outputs by key. Where two actions of a block share one, the second adds its name."""
    paths: dict[str, str] = {}
    for output in writes:
        if paths.setdefault(output.key, output.path) != output.path and output.command:
            paths[f"{output.key}.{output.command.action_name}"] = output.path
    return paths


def _problems_of(outlines: list[Outline], blocks: BlockReader, config: Config) -> Iterator[Problem]:
    """What the commands find wrong, unless it only follows from a key that is refused already."""
    refused = {problem.key for problem in blocks.problems}
    for outline in outlines:
        command = outline.command
        for problem in outline.problems:
            path = problem.key.split(".")
            written = tree.at(config, [command.name, *path[:3]]) is not tree.ABSENT
            key = (
                f"{command.name}.{problem.key}" if path[0] in SECTIONS and written else problem.key
            )
            if not refused & {key, problem.key, f"{command.name}.{problem.key}"}:
                yield Problem(key, problem.message)


def _is_within(key: str, outer: str) -> bool:
    return f"{key}.".startswith(f"{outer}.")
