"""The pictures that a command wrote."""

from collections.abc import Mapping
from typing import Any

from expctl.runs.report.markup import Content, tag


def pictures(details: Mapping[str, Any]) -> Content:
    """A row for each node, so that the pictures of one record stand above one another."""
    rows = [
        tag("tr", tag("th", node), (tag("td", _picture(*each)) for each in files.items()))
        for node, files in details.get("pictures", {}).items()
        if files
    ]
    caption = tag("p.note.caption", "The first pictures of each node.")
    return rows and (tag("div.wide", tag("table.pictures", rows)), caption)


def _picture(name: str, encoded: str) -> Content:
    return tag("img", src=f"data:image/png;base64,{encoded}", alt=name, title=name)
