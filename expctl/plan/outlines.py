"""Checking commands in order before any runs, following files and models from one to the next."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from expctl.actions.base import Command
from expctl.actions.context.preview import Deferred, Preview
from expctl.actions.context.promises import Promises
from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.graph.model import Model
from expctl.runs.monitor import Result


@dataclass(frozen=True)
class Outline:
    """What the check found out about one command."""

    command: Command
    model: Model | None = None
    """The outline of the model that the command makes, or else of the one that it uses."""
    data_sets: Sequence[str] = ()
    waits: bool = False
    """Whether it uses something that an earlier command makes, and so needs a second check."""
    problems: Sequence[Problem] = ()
    warnings: Sequence[Problem] = ()
    reads: Sequence[tuple[str, str]] = ()
    """The dotted key and path of each file that it reads and that no earlier command makes."""
    writes: Mapping[str, str] = field(default_factory=dict)
    listings: Mapping[str, Callable[[], list[str]]] = field(default_factory=dict, compare=False)
    """By the path of a data set's file, its `Source.listing`, for the run to call."""


def check_commands(commands: Iterable[Command], results: Sequence[Result] = ()) -> list[Outline]:
    """An outline of each command. `results` are those of commands that have already run."""
    outlines, earlier = [], Promises()
    for command in commands:
        preview = Preview(command, results, earlier)
        outlines.append(_checked(command, preview))
        earlier |= preview.promises
    return outlines


def _checked(command: Command, preview: Preview) -> Outline:
    waits, found = False, list[Problem]()
    try:
        preview.check_declared_files()
        command.action.check(preview)
        if preview.declared.model and preview.used_model is None:
            preview.model()
    except Deferred:
        waits = True
    except Refusal as refusal:
        found += refusal.problems
    except ExpctlError as error:
        found.append(Problem(command.name, str(error)))
    return Outline(
        command,
        model=preview.made_model or preview.used_model,
        data_sets=preview.data_sets,
        waits=waits or preview.waits,
        problems=list(dict.fromkeys([*preview.problems, *found])),
        warnings=preview.warnings,
        reads=preview.files_read,
        writes=preview.files_written,
        listings=preview.listings,
    )


def files_read(outlines: Iterable[Outline]) -> dict[str, str]:
    """The commands' inputs by key. A key that names another file than before gets its command's."""
    files: dict[str, str] = {}
    for outline in outlines:
        for key, path in outline.reads:
            files[key if files.get(key, path) == path else f"{outline.command.name}.{key}"] = path
    return files
