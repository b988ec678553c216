"""Runs as rows to filter and sort."""

import fnmatch
import operator
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from expctl.core.errors import Refusal, suggestion
from expctl.runs.display.summary import setting
from expctl.runs.records.results import recorded_directions
from expctl.runs.records.stored import StoredRun

Row = dict[str, Any]

FACTS = ("run", "status", "started", "seconds", "epochs")
TAGS, NOTE = "tags", "note"
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"([\w.-]+)\s*(<=|>=|!=|==?|<|>)\s*(.*)", re.S)


def row_of(run: StoredRun) -> Row:
    """The run's config keys, its scores and the facts that every run has."""
    return {
        **run.keys,
        **run.scores,
        "name": run.name,
        TAGS: ",".join(run.notes.tags) or None,
        NOTE: run.notes.note,
        "run": str(run.folder),
        "status": run.status,
        "started": run.provenance["started"],
        "seconds": run.record.get("seconds"),
        "epochs": sum(len(entry.get("epochs", ())) for entry in run.results),
    }


@dataclass(frozen=True)
class Condition:
    """A filter on rows, such as `status=failed`, `name=mnist*` or `test.err<0.05`."""

    key: str
    relation: str
    operand: str

    @classmethod
    def parse(cls, text: str) -> "Condition | None":
        match = _CONDITION.fullmatch(text)
        return match and cls(TAGS if match[1] == "tag" else match[1], match[2], match[3])

    def holds(self, row: Row) -> bool:
        value = row.get(self.key)
        if self.key == TAGS:
            return self._holds_for_tags(value.lower().split(",") if value else [])
        if self.key == NOTE:
            value = value or ""
        mine, other = _comparable(value), _comparable(self.operand)
        if self.relation in _ORDERS:
            return value is not None and mine[0] == other[0] and _ORDERS[self.relation](mine, other)
        pattern = self.operand.lower().replace("[", "[[]")
        equal = mine == other or fnmatch.fnmatchcase(setting(value).lower(), pattern)
        return equal != (self.relation == "!=")

    def _holds_for_tags(self, tags: list[str]) -> bool:
        """`tag=a,b` holds for a run with either, and `tag!=a,b` for one with neither."""
        if self.relation in _ORDERS:
            raise Refusal.of("tag", "compare it by = or !=")
        found = any(fnmatch.filter(tags, pattern) for pattern in self.tag_patterns)
        return found != (self.relation == "!=")

    @property
    def tag_patterns(self) -> list[str]:
        patterns = [part.strip() for part in self.operand.lower().split(",")]
        if "" in patterns:
            raise Refusal.of("tag", "a tag is missing in the condition; * stands for any")
        return patterns


def _comparable(value: Any) -> tuple[int, float | str]:
    """A sort key by which numbers, however they are spelled, come before text."""
    with suppress(TypeError, ValueError, OverflowError):
        return 0, float(value)
    return 1, setting(value)


def sorted_rows(rows: Sequence[Row], key: str, reverse: bool = False) -> list[Row]:
    """The rows in order of a key; those that lack it come last either way."""
    having = [row for row in rows if row.get(key) is not None]
    having.sort(key=lambda row: _comparable(row[key]), reverse=reverse)
    return having + [row for row in rows if row.get(key) is None]


def check_keys(keys: Iterable[str], rows: Sequence[Row]) -> None:
    known = {key for row in rows for key in row}
    for key in keys:
        if rows and key not in known:
            raise Refusal.of(key, f"no run has this key or score{suggestion(key, known)}")


def common_scores(runs: Sequence[StoredRun]) -> list[str]:
    """All names of scores: those that most runs have first, and later commands before earlier."""
    counts = Counter(name for run in runs for name in _telling_first(run))
    return [name for name, _ in counts.most_common()]


def _telling_first(run: StoredRun) -> list[str]:
    """A test's scores, then validation's, then training's, each with its last metric first."""
    trainings = tuple(f"{entry['command']}." for entry in run.results if "epochs" in entry)
    return sorted(run.scores, key=lambda name: not name.startswith(trainings))[::-1]


def score_directions(run: StoredRun) -> dict[str, str]:
    """`lower` or `higher` for each score that has a direction, as recorded or by its model."""
    from expctl.graph.analysis.directions import directions

    nodes = {name: name.partition(".")[2] for name in run.scores}
    known = recorded_directions(run.results, run.keys)
    if not known.keys() >= set(nodes.values()):
        for graph in reversed(run.graphs.values()):
            known = {**directions(graph), **known}
    if run.record.get("format") == 1:  # It minimised whatever it was not told to maximise.
        known = dict.fromkeys(nodes.values(), "lower") | known
    found = {name: known[node] for name, node in nodes.items() if node in known}
    if isinstance(maximize := run.keys.get("sweep.maximize"), bool):
        found[setting(run.keys.get("objective"))] = "higher" if maximize else "lower"
    return found


def common_directions(runs: Iterable[StoredRun]) -> dict[str, str]:
    """The direction of each score on which all the runs that know one agree."""
    found: dict[str, set[str]] = {}
    for run in runs:
        for name, direction in score_directions(run).items():
            found.setdefault(name, set()).add(direction)
    return {name: known.pop() for name, known in found.items() if len(known) == 1}


def short_names(runs: Sequence[StoredRun]) -> list[str]:
    """Each run's folder, without the part that all have in common."""
    folders = [run.folder.resolve() for run in runs]
    common = os.path.commonpath([folder.parent for folder in folders])
    return [str(folder.relative_to(common)) for folder in folders]


def differing_keys(runs: Sequence[StoredRun]) -> list[str]:
    """The config keys that are not the same in all of the runs."""
    keys = dict.fromkeys(key for run in runs for key in run.keys)
    return [key for key in keys if any(run.keys.get(key) != runs[0].keys.get(key) for run in runs)]
