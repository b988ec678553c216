"""What the formats with a file for each record share: image and audio."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import PositiveInt

from expctl.core.errors import ExpctlError, MalformedData, Problem
from expctl.core.options import Options
from expctl.core.streams import Stream
from expctl.data.batching.view import View
from expctl.data.blocks import Block
from expctl.data.format import Format
from expctl.data.formats.media.folders import data_set_folders, doubt_about_classes, tree_of
from expctl.data.formats.media.lists import Entry, Media, list_folder, read_map
from expctl.data.keys import ClassKeys
from expctl.data.parsing.contents import hash_of


class ListedKeys(ClassKeys):
    folder_level: PositiveInt | None = None
    """image, audio: which subfolders name the classes: 1 for the outermost, 2 for those within.

    Default: 1, unless they look like data sets or all hold the same folders.
    """


S = TypeVar("S", bound=ListedKeys)


class ListedFiles(Format[Options, S]):
    """A folder with a subfolder for each class, or a map file. It gives the streams of labels."""

    media: ClassVar[Media]
    gives = ()

    def stream_problems(self, name: str, keys: S) -> Iterator[Problem]:
        yield from super().stream_problems(name, keys)
        for other in self.names:
            same = (self.streams[other].folder_level or 1) == (keys.folder_level or 1)
            if other < name and same and keys.categorical and self.streams[other].categorical:
                yield Problem("categorical", f"would get the same label as {other}")
        if keys.folder_level and self.path.lower().endswith(".map"):
            yield Problem("folder_level", "only for a folder; a map file gives the labels itself")

    @cached_property
    def _in_folder(self) -> bool:
        return Path(self.path).is_dir()

    @cached_property
    def _entries(self) -> list[Entry]:
        if self._in_folder:
            return list_folder(self.path, self.media)
        return read_map(self.path, self.encoding, self.media)

    def inputs(self) -> list[str]:
        listed = list(dict.fromkeys(entry.path for entry in self._entries))
        return listed if self._in_folder else [self.path, *listed]

    def finish(self, view: View) -> View:
        """A file's folder is its label, so moving it changes the data."""
        if not self._in_folder:
            return view
        folders = [entry.key.rpartition("/")[0] for entry in self._entries]
        return replace(view, fingerprint=hash_of([view.fingerprint, folders]))

    def where(self, place: int) -> str:
        return self._entries[place].path if self._in_folder else super().where(place)

    def _fault(self, block: Block, record: int, entry: Entry, error: MalformedData) -> None:
        """Mark a record as malformed. In a folder, its place already names its file."""
        own = str(error).replace(f" {entry.path}:", " it:")
        block.fault(record, own if self._in_folder else str(error))

    def _add_labels(self, block: Block, entries: list[Entry]) -> None:
        for name in (name for name in self.names if self.streams[name].categorical):
            labels = [entry.label for entry in entries]
            if self._in_folder and (level := self.streams[name].folder_level):
                folders = (entry.key.split("/")[:-1] for entry in entries)
                labels = [parts[level - 1] if level <= len(parts) else None for parts in folders]
            block.add_codes(name, self.vocabularies[name].codes(labels))
            for record, entry in enumerate(entries):
                if entry.surplus:
                    found = f"{entry.surplus + 1} fields follow the file"
                    block.fault(record, f"expected one label, but {found}")

    def outline(self, name: str) -> Stream:
        keys = self.streams[name]
        said = keys.folder_level or keys.label_mapping_file
        if keys.categorical and self._in_folder and not said:
            self._check_subfolders(name)
        return super().outline(name)

    def _check_subfolders(self, name: str) -> None:
        tree = tree_of(entry.key for entry in self._entries)
        key = f"reader.streams.{name}.folder_level"
        if folders := data_set_folders(tree):
            files = ", ".join(f"{kind}: {Path(self.path, top)}" for top, kind in folders.items())
            raise ExpctlError(
                f"the subfolders of {self.path} look like data sets, and not classes; write "
                f"reader.files: {{{files}}}, or if they are the classes, set {key} to 1"
            )
        if doubt := doubt_about_classes(tree):
            raise ExpctlError(f"in {self.path} {doubt}; set {key} to 1 or 2")
