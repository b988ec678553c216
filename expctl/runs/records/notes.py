"""The tags and the note that a person puts on the folder of a run or a sweep.

They have a file of their own, which nothing that trains, resumes or groups runs ever reads.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import write_file
from expctl.runs.records.folder import read_record, write_record
from expctl.runs.records.trials import sweep_of

NOTES = "run_notes.json"
_TAG = re.compile(r"\w[\w.:/+-]{0,99}")


def parse_tags(words: Iterable[str]) -> list[str]:
    """The tags in some words, each of which may have several with commas between."""
    tags = [tag.strip() for word in words for tag in word.split(",")]
    for tag in tags:
        if not _TAG.fullmatch(tag):
            rule = "one word of up to 100 letters, digits and _ . : / + -"
            raise Refusal.of("tag", f"{tag!r} is not {rule}; --note takes any text")
    return tags


@dataclass(frozen=True)
class Notes:
    """A folder's tags and note, or those to add to it."""

    tags: Sequence[str] = ()
    note: str | None = None
    """None leaves a folder's note as it is, and an empty text removes it."""

    def __bool__(self) -> bool:
        return bool(self.tags) or self.note is not None

    def joined(self, later: "Notes", without: Sequence[str] = ()) -> "Notes":
        """Tags that differ only in case are one, as they are for conditions."""
        tags = {tag.lower(): tag for tag in (*self.tags, *later.tags)}
        gone = {tag.lower() for tag in without}
        note = self.note if later.note is None else later.note
        return Notes([tag for key, tag in tags.items() if key not in gone], note or None)


def own_notes(folder: Path) -> Notes:
    if not os.path.lexists(path := folder / NOTES):
        return Notes()
    record = read_record(path)
    tags, note = record.get("tags"), record.get("note")
    if not isinstance(tags, list) or not all(isinstance(x, str) for x in (*tags, note or "")):
        raise ExpctlError(f"{path} is damaged: its tags or its note are not text")
    return Notes(tags, note or None)


def read_notes(folder: Path) -> Notes:
    """A folder's notes. A trial has its sweep's tags too, and that note if it has none itself."""
    sweep = sweep_of(folder)
    return (own_notes(sweep) if sweep else Notes()).joined(own_notes(folder))


def shown_notes(folder: Path) -> Notes:
    """What `read_notes` gives, or none: a damaged file must not keep a run from its report."""
    with suppress(ExpctlError):
        return read_notes(folder)
    return Notes()


def change_notes(folder: Path, more: Notes, without: Sequence[str] = ()) -> None:
    if more or without:
        notes = own_notes(folder).joined(more, without)
        write_record(folder / NOTES, {"tags": notes.tags, "note": notes.note})


@contextmanager
def noted(folder: Path, more: Notes) -> Iterator[None]:
    """Add to a folder's notes. A `Refusal` in the block undoes that."""
    path = folder / NOTES
    before = path.read_bytes() if more and path.exists() else None
    change_notes(folder, more)
    try:
        yield
    except Refusal:
        if before is not None:
            write_file(path, before)
        elif more:
            path.unlink(missing_ok=True)
        raise
