"""Some of the sequences that a model generated, beside the true ones."""

from collections.abc import Mapping
from typing import Any

from expctl.runs.display.summary import Grid
from expctl.runs.report.markup import Content, table, tag


def samples(details: Mapping[str, Any]) -> Content:
    if not (found := details.get("samples")):
        return None
    shown, total = len(found["rows"]), found["of"]
    grid = Grid(found["columns"], found["rows"], text_columns=len(found["columns"]))
    caption = f"{shown} of {total:,} results, evenly spaced." if shown < total else None
    return tag("div.samples", table(grid)), caption and tag("p.note.caption", caption)
