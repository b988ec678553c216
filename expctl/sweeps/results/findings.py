"""What a sweep has found: its trials' scores in groups, and how the leader compares."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.core.wording import counted
from expctl.evaluation.comparison import Difference, compare
from expctl.runs.compare.effects import Effect
from expctl.runs.compare.groups import Group, Repeat, held_out_scores
from expctl.runs.compare.listing import common_directions
from expctl.runs.compare.table import ScoreColumn, ScoreTable
from expctl.runs.display.summary import figure
from expctl.runs.records.stored import StoredRun
from expctl.sweeps.results.key_effects import key_effects
from expctl.sweeps.results.ranking import Standing, confirmations, rank
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import FINISHED, Trial, canonical, own_run

MOST_JUDGED = 20
"""How many leaders are compared with the first."""


@dataclass(frozen=True)
class Findings:
    folder: Path
    sweep: Sweep
    trials: Sequence[Trial]

    @cached_property
    def explored(self) -> list[Trial]:
        """The trials of the grid or the search itself."""
        return [trial for trial in self.trials if not trial.confirms]

    @cached_property
    def _confirming(self) -> list[Trial]:
        """The trials that `sweep.confirm` asks for, with a waiting one for each that is missing."""
        begun = {canonical(trial.values): trial for trial in self.trials if trial.confirms}
        due = confirmations(self.sweep, self.explored)
        return [begun.get(canonical(values)) or Trial(-1, values) for values in due]

    @cached_property
    def _confirmed(self) -> list[Standing]:
        """The leaders by their new seeds alone, once all of those have ended."""
        if any(trial.status not in ("completed", "failed") for trial in self._confirming):
            return []
        return rank(self._confirming, self.sweep.maximize)

    @cached_property
    def ranking(self) -> list[Standing]:
        return self._confirmed or rank(self.explored, self.sweep.maximize, self.sweep.seeds)

    @cached_property
    def before(self) -> "Findings | None":
        """The findings that chose the leaders, if the ranking is by their new seeds."""
        options = self.sweep.options.model_copy(update={"confirm": 0})
        sweep = self.sweep.model_copy(update={"options": options})
        return Findings(self.folder, sweep, self.trials) if self._confirmed else None

    @property
    def has_winner(self) -> bool:
        return bool(self._confirmed if self.sweep.options.confirm else self.ranking)

    @property
    def has_ended(self) -> bool:
        """Whether every trial has finished or failed."""
        failed = sum(trial.status == "failed" for trial in (*self.explored, *self._confirming))
        return self.unfinished[0] == failed

    @property
    def unfinished(self) -> tuple[int, int]:
        """How many trials have not finished, and of how many."""
        due = max(self.sweep.size, len(self.explored)) + len(self._confirming)
        return due - sum(t.status in FINISHED for t in (*self.explored, *self._confirming)), due

    @cached_property
    def effects(self) -> list[Effect]:
        return key_effects(self.sweep, self.explored)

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
        if bases and not sentences and self.sweep.seeds == 1 and not self.sweep.options.confirm:
            bases[0] += " Or train only the leaders again, with sweep.confirm=3."
        return " ".join([*self._luck(), *sentences, *bases[:1]]) or None

    def _luck(self) -> list[str]:
        """What the new seeds have shown of the first ranking's leader."""
        if not self.before:
            unconfirmed = self.sweep.options.confirm and self.ranking
            return ["The leaders are not confirmed yet."] if unconfirmed else []
        first, count = self.before.ranking[0], self.sweep.options.confirm
        said = [f"The leaders are ranked by {counted(count, 'new seed')} alone."]
        for place, again in enumerate(self.ranking, 1):
            if canonical(again.values) == canonical(first.values):
                then, now = figure(first.mean), figure(again.mean)
                stands = "is still first" if place == 1 else f"rank {place}"
                said.append(f"The earlier leader had {then}; now it has {now}, and {stands}.")
        return said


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
