"""Runs that a report shows and ranks together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expctl.runs.compare.effects import Effect
from expctl.runs.compare.groups import Group, grouped, held_out_scores
from expctl.runs.compare.listing import (
    common_directions,
    common_scores,
    differing_keys,
    short_names,
)
from expctl.runs.compare.models import circumstances
from expctl.runs.compare.table import ScoreTable
from expctl.runs.display.summary import setting
from expctl.runs.records.stored import StoredRun


@dataclass(frozen=True)
class Member:
    """One run of a `RunSet`, such as a sweep's trial."""

    label: str
    status: str
    keys: Mapping[str, Any]
    """The keys that were swept, or in which the run differs from the others."""
    value: float | None
    """The run's value of the objective."""
    run: StoredRun | None
    """The run's records; None for a trial that left no folder."""
    cause: str = ""
    """Why the run did not complete."""
    confirms: bool = False
    """Whether it trained one of the best again, which says nothing about the other values."""
    reached: float | None = None
    """The best value of the objective that a trial had when its sweep stopped it."""

    @property
    def title(self) -> str:
        return f"trial {self.label}" if self.label.isdecimal() else self.label


@dataclass(frozen=True)
class RunSet:
    """Runs that are shown and ranked together."""

    title: str
    members: Sequence[Member]
    objective: str | None
    maximize: bool = False
    groups: Sequence[Group] = ()
    """The completed runs, with those that differ only in seed or fold together; best first."""
    table: ScoreTable | None = None
    """A row for each group, if any is of several runs."""
    remark: str | None = None
    effects: Sequence[Effect] = ()
    before: ScoreTable | None = None
    """The ranking that chose the groups, if they were then trained again."""

    @classmethod
    def of(cls, runs: Sequence[StoredRun]) -> "RunSet":
        """These runs as a set, ranked by their `objective` if they have one in common.

        Only a score that has one direction in all of them can rank them.
        """
        directions = common_directions(runs)
        objectives = {setting(run.keys.get("objective")) for run in runs}
        scores = [name for name in common_scores(runs) if name in directions]
        objective = objectives.pop() if len(objectives) == 1 and objectives <= {*scores} else None
        objective = objective or next(iter(scores), None)
        keys, data = differing_keys(runs), _differing_data(runs)
        members = [
            Member(
                label,
                run.status,
                hashes | {key: run.keys.get(key) for key in keys},
                run.scores.get(objective or "") if run.status == "completed" else None,
                run,
                run.record.get("error", ""),
            )
            for label, run, hashes in zip(short_names(runs), runs, data, strict=True)
        ]
        title = ", ".join(list(dict.fromkeys(run.name for run in runs))[:4])
        maximize = directions.get(objective or "") == "higher"
        groups, table = _ranked(grouped(runs), objective, maximize), None
        if any(len(group.repeats) > 1 for group in groups):
            names = dict.fromkeys(filter(None, [objective, *held_out_scores(groups)]))
            table = ScoreTable.of(groups, list(names), directions)
        return cls(title, members, objective, maximize, groups, table)


def _ranked(groups: Sequence[Group], objective: str | None, maximize: bool) -> list[Group]:
    def place(group: Group) -> tuple[bool, float]:
        spread = group.spreads.get(objective or "")
        return spread is None, (spread.mean if spread else 0) * (-1 if maximize else 1)

    return sorted(groups, key=place)


def _differing_data(runs: Sequence[StoredRun]) -> list[dict[str, Any]]:
    """For each run, the hashes of the files that have one name in all runs but not one content."""
    facts, renamed = [circumstances(run) for run in runs], differing_keys(runs)
    keys = [
        key
        for key in dict.fromkeys(key for found in facts for key in found)
        if key.startswith("content of ")
        and key.rpartition(" ")[2] not in renamed
        and len({found[key] for found in facts if key in found}) > 1
    ]
    return [{key: found.get(key) for key in keys} for found in facts]
