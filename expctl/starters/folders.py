"""What the experiments for pictures and for sound share: a file for each record, in classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.data.formats.media.folders import (
    Tree,
    data_set_folders,
    doubt_about_classes,
    tree_of,
)
from expctl.data.formats.media.lists import Entry, Media, list_folder, read_map
from expctl.starters.dry_read import DryRead, Findings
from expctl.starters.experiment import data_sets, list_of, reader_keys, require_records
from expctl.starters.request import ReaderKeys, StarterRequest
from expctl.starters.tables.targets import Target

_GLANCE = 32


@dataclass(frozen=True)
class Folders:
    """The folders or lists of the data sets, in which each file has a class."""

    request: StarterRequest
    noun: str
    """What the records are, in the plural."""
    keys: ReaderKeys
    files: Mapping[str, Path]
    level: int | None
    """The level of the subfolders that name the classes, if the user has said."""
    sample: Sequence[Entry]
    """Some entries from all over the training data."""
    notes: Sequence[str]

    @classmethod
    def of(cls, request: StarterRequest, media: Media, format: str, noun: str) -> "Folders":
        request.refuse_table_flags()
        path, level = request.data, _level(request, noun)
        files, notes = _parts(path, media) if path.is_dir() and not level else ({"train": path}, [])
        entries = {name: _entries(part, request.encoding, media) for name, part in files.items()}
        for name in [name for name in files if not any(entry.label for entry in entries[name])]:
            if name == "train":
                where = "in a subfolder for each class" if path.is_dir() else "each with its label"
                raise ExpctlError(f"the {noun} of {files[name]} have no classes; give them {where}")
            notes.append(f"{files.pop(name)} is left out: its {noun} have no classes.")
        tree = tree_of(entry.key for entry in entries["train"])
        if path.is_dir() and not level and (doubt := doubt_about_classes(tree)):
            raise ExpctlError(f"in {files['train']} {doubt}; say which with --label 1 or --label 2")
        sample = entries["train"][:: max(1, len(entries["train"]) // _GLANCE)]
        return cls(request, noun, {"format": format, **request.keys}, files, level, sample, notes)

    def read(self, **inputs: Mapping[str, Any]) -> Findings:
        """What the reader finds with these streams beside the labels."""
        streams = {**inputs, "labels": {"categorical": True, "folder_level": self.level}}
        found = DryRead(self.files, streams=streams, **self.keys).findings("labels")
        require_records(self.files["train"], found.records, self.noun)
        if len(found.classes) < 2:
            train = self.files["train"]
            raise ExpctlError(f"{train} has only one class; name the folder of the classes")
        return found

    def purpose(self, found: Findings) -> str:
        return f"Predicts one of {len(found.classes)} classes from {found.records:,} {self.noun}."

    def all_notes(self, found: Findings, *more: str) -> list[str]:
        return [f"The classes are {list_of(found.classes)}.", *self.notes, *more]

    def reader(self, found: Findings, inputs: str) -> str:
        """The lines of `reader`. `inputs` are those of the streams beside the labels."""
        text = reader_keys(self.keys) + data_sets(self.files, self.request.experiment)
        if not self.files.keys() >= {"validation", "test"}:
            text += (
                "split: {stratify: labels}  # each data set has the same shares of the classes\n"
            )
        if found.skipped:
            why = f"{self.noun} that are damaged or of no known class"
            text += f"max_errors: {found.skipped}  # {why}\n"
        level = f", folder_level: {self.level}" if self.level else ""
        text += f"streams:  # the network's inputs\n{inputs}"
        return f"{text}  labels: {{categorical: true{level}}}\n"


def classes_of(found: Findings) -> list[Target]:
    """The stream `labels`, as the one target of a network."""
    return [Target(("labels",), classifies=True).with_classes(found)]


def _level(request: StarterRequest, noun: str) -> int | None:
    label = request.label
    is_level = request.data.is_dir() and label in tuple("123456789")
    if (label and not is_level) or request.task not in (None, "classification"):
        raise ExpctlError(
            f"{noun} are classified by their subfolders; give no task, and as --label "
            "at most the level of those subfolders, from 1"
        )
    return int(label) if label else None


def _parts(path: Path, media: Media) -> tuple[dict[str, Path], list[str]]:
    """The folder of each data set, and notes on the choice."""
    path, tree = _unwrapped(path, media)
    if not (kinds := data_set_folders(tree)):
        return {"train": path}, []
    files = {}
    for name in ("train", "validation", "test"):
        folders = [top for top, kind in kinds.items() if kind == name]
        if name == "train" and len(folders) != 1:
            raise ExpctlError(
                f"the subfolders of {path} look like data sets ({list_of(list(kinds))}); name "
                "the one to train on, or if they are the classes, add --label 1"
            )
        if folders:
            labelled = [top for top in folders if tree[top] != {""}]
            files[name] = _unwrapped(path / (labelled or folders)[0], media)[0]
    used = {name: part.relative_to(path).parts[0] for name, part in files.items()}
    notes = [f"Its data sets are the subfolders {list_of(list(used.values()))}."]
    if idle := sorted(tree.keys() - used.values()):
        notes.append(f"Subfolders left out: {list_of(idle)}.")
    return files, notes


def _unwrapped(path: Path, media: Media) -> tuple[Path, Tree]:
    """Goes into a folder that only holds the rest, as unpacking an archive makes one."""
    keys = [entry.key for entry in list_folder(str(path), media)]
    while len(tree := tree_of(keys)) == 1 and all("/" in key for key in keys):
        ((top, inner),) = tree.items()
        if "" in inner and top != path.name:
            break
        path, keys = path / top, [key.partition("/")[2] for key in keys]
    return path, tree


def _entries(path: Path, encoding: str, media: Media) -> list[Entry]:
    return list_folder(str(path), media) if path.is_dir() else read_map(str(path), encoding, media)
