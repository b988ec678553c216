"""What a sweep has found: its trials' scores in groups, and how the leader compares."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.evaluation.comparison import Difference, compare
from expctl.runs.compare.groups import Group, Repeat, held_out_scores
from expctl.runs.compare.listing import common_directions
from expctl.runs.compare.table import ScoreColumn, ScoreTable
from expctl.runs.records.stored import StoredRun
from expctl.sweeps.results.ranking import Standing, rank
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial, own_run

MOST_JUDGED = 20
"""How many leaders are compared with the first."""


@dataclass(frozen=True)
class Findings:
    folder: Path
    sweep: Sweep
    trials: Sequence[Trial]

    @cached_property
    def ranking(self) -> list[Standing]:
        return rank(self.trials, self.sweep.maximize, self.sweep.seeds)

    @cached_property
    def runs(self) -> dict[int, StoredRun | None]:
        """Each trial's run. None for one that left no folder that can be read."""
        runs: dict[int, StoredRun | None] = dict.fromkeys(trial.number for trial in self.trials)
        for trial in self.trials:
            with suppress(ExpctlError):
                runs[trial.number] = own_run(self.folder / str(trial.number), trial.leftover)
        return runs

    @cached_property
    def groups(self) -> list[Group]:
        """The groups of trials as they are ranked, or without an objective as they are numbered."""
        members = [[self.trials[n] for n in sorted(s.trials)] for s in self.ranking]
        if self.sweep.objective is None:
            scored: dict[str, list[Trial]] = {}
            for trial in self.trials:
                if trial.status == "completed" and trial.scores:
                    scored.setdefault(trial.group, []).append(trial)
            members = list(scored.values())
        return [
            Group(
                trials[0].unseeded,
                [Repeat(t.values, t.scores, self.runs[t.number]) for t in trials],
            )
            for trials in members
        ]

    @cached_property
    def directions(self) -> dict[str, str]:
        known = common_directions([run for group in self.groups for run in group.runs[:1]])
        if self.sweep.objective:
            known[self.sweep.objective] = "higher" if self.sweep.maximize else "lower"
        return known

    @cached_property
    def differences(self) -> list[Difference | None]:
        """The second group's objective minus the first's, then the third's, and so on."""
        if not (objective := self.sweep.objective):
            return []
        return [compare(other, self.groups[0], objective) for other in self.groups[1:MOST_JUDGED]]

    @cached_property
    def table(self) -> ScoreTable:
        """The objective, its difference from the first, and the other held-out scores."""
        objective = self.sweep.objective
        scores = dict.fromkeys(filter(None, [objective, *held_out_scores(self.groups)]))
        table = ScoreTable.of(self.groups, list(scores), self.directions)
        judged = [found for found in self.differences if found and found.interval]
        if not (objective and judged):
            return table
        figures = [None, *(found.figure if found else None for found in self.differences)]
        figures += [None] * (len(self.groups) - len(figures))
        gaps = ScoreColumn("Δ", figures)
        first, *others = table.columns
        caption = f"{table.caption} Δ is the difference in {objective} from the first row."
        caption += f" {judged[0].method}"
        return replace(table, columns=[first, gaps, *others], caption=caption)

    @cached_property
    def note(self) -> str | None:
        """In words, which of the leaders the first beats by more than noise."""
        places: dict[str, list[int]] = {}
        for place, found in enumerate(self.differences, 2):
            if found is None or found.interval:
                verdict = found and found.verdict(self.directions[self.sweep.objective or ""])
                places.setdefault(verdict or "apart", []).append(place)
        sentences = [
            f"{_ranks(numbers)} {_SAID[verdict].format(self.sweep.objective)}."
            for verdict, numbers in places.items()
        ]
        bases = [found.basis for found in self.differences if found]
        return " ".join([*sentences, *bases[:1]]) or None


_SAID = {
    "worse, beyond noise": "worse than the first in {}, beyond noise",
    "better, beyond noise": "better than the first in {} in the trials that both finished",
    "within noise": "within noise of the first in {}",
    "equal": "equal to the first in {}",
    "apart": "scored on other records than the first, so a difference in {} may be the data's",
}


def _ranks(places: Sequence[int]) -> str:
    *most, last = places
    if not most:
        return f"Rank {last} is"
    if len(most) > 1 and last - most[0] == len(most):
        return f"Ranks {most[0]} to {last} are"
    return f"Ranks {', '.join(map(str, most))} and {last} are"
