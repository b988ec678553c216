"""Importing a CNTK config."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from expctl.core.errors import Problem, Refusal
from expctl.core.files import write_file
from expctl.core.streams import Array
from expctl.importers.cntk.classic import Section, read_config
from expctl.importers.cntk.experiment.commands import convert_commands
from expctl.importers.cntk.experiment.document import document
from expctl.importers.cntk.experiment.remarks import note_unused, remarks
from expctl.importers.cntk.experiment.variables import MISSING, literal
from expctl.importers.cntk.network.names import Names

MAX_COMMANDS = 100


@dataclass(frozen=True)
class Imported:
    experiment: dict[str, Any]
    arrays: dict[str, Array]
    """First values of parameters, by their paths from the experiment's folder."""
    remarks: list[str]
    """What has no effect here, or another one, each with its place."""

    @property
    def missing(self) -> list[str]:
        """The variables that a run must be given."""
        return [name for name, value in self.experiment.get("vars", {}).items() if value == MISSING]


def convert_config(
    source: Path,
    overrides: Sequence[str] = (),
    *,
    folder: str = "weights",
    cntk_weights: bool = False,
) -> Imported:
    """Changes no file. Raises `Refusal`, whose keys are places in the config.

    A block that `command` does not list is converted too if it can be, and else left with a remark.
    """

    def attempt(others: list[str], skipped: dict[str, Refusal], weights: bool) -> Imported:
        """Converting changes the nodes, so after a refusal it starts anew, to do without them."""
        refused: list[Problem] = []
        while True:
            try:
                return convert(others, skipped, weights, refused)
            except Refusal as refusal:
                if not (new := [problem for problem in refusal.problems if problem not in refused]):
                    raise
                refused += new

    def convert(
        others: list[str], skipped: dict[str, Refusal], weights: bool, refused: list[Problem]
    ) -> Imported:
        config, arrays, names = read_config(source, overrides), {}, Names()
        config.sources.refused = refused

        def store(name: str, array: Array) -> str:
            path = f"{folder}/{names.claim(name)}.npy"
            arrays[path] = array
            return f"${{config_dir}}/{literal(path)}"

        experiment = convert_commands(config, _listed(config), others, store, cntk_weights=weights)
        for name, refusal in skipped.items():
            block = config.need(name)
            block.parts = None
            block.note(f"not in command, and left out: {refusal}")
        note_unused(config.entries)
        return Imported(experiment, arrays, remarks(config.sources))

    others, skipped = list[str](), dict[str, Refusal]()
    unlisted = _unlisted(read_config(source, overrides))
    if unlisted:
        attempt([], {}, False)
    for name in unlisted:
        try:
            attempt([*others, name], {}, False)
            others.append(name)
        except Refusal as refusal:
            skipped[name] = refusal
    return attempt(others, skipped, cntk_weights)


def _listed(config: Section) -> list[str]:
    command = config.own("command")
    names = (command.items() if command else None) or ["train"]
    for name in names:
        if command and config.section(name) is None:
            raise command.error(f"there is no section {name}")
    if not command and config.section("train") is None:
        raise config.place.error("has no command; is it a part of another config?")
    if command and len(names) > MAX_COMMANDS:
        raise command.error(f"lists more than {MAX_COMMANDS} commands")
    return names


def _unlisted(config: Section) -> list[str]:
    listed = {name.lower() for name in _listed(config)}
    blocks = [section.name for section in config.children() if "action" in section.entries]
    if len(blocks) > MAX_COMMANDS:
        raise config.place.error(f"has more than {MAX_COMMANDS} command blocks")
    return [name for name in blocks if name.lower() not in listed]


def import_config(
    source: Path, target: Path, overrides: Sequence[str] = (), *, cntk_weights: bool = False
) -> Imported:
    """Write the experiment, and in `<its name>.weights/` any arrays that it starts from."""
    folder = f"{target.stem}.weights"
    imported = convert_config(source, overrides, folder=folder, cntk_weights=cntk_weights)
    for path, array in imported.arrays.items():
        content = io.BytesIO()
        np.save(content, array, allow_pickle=False)
        write_file(target.parent / path, content.getvalue())
    local = [remark.removeprefix(f"{source.parent}/") for remark in imported.remarks]
    title = " ".join([f"Imported from {source.name}", *overrides])
    write_file(target, document(imported.experiment, [title, *local]))
    return imported
