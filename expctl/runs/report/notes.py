"""A run's or a sweep's tags and note, under the heading of its report."""

from expctl.runs.records.notes import Notes
from expctl.runs.report.markup import Content, facts, tag


def notes_of(notes: Notes) -> Content:
    lines = [tag("div", line) for line in (notes.note or "").splitlines()]
    return facts([("Tags", ", ".join(notes.tags)), ("Note", lines)]) if notes else None
