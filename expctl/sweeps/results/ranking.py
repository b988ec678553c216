"""Trials in order of their objective, those that differ only in seed or fold taken together."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from expctl.sweeps.space import Values
from expctl.sweeps.sweep import LEADERS, Sweep
from expctl.sweeps.trials import ENDED, Trial, canonical

_TRIALS_LISTED = 8


@dataclass(frozen=True)
class Standing:
    """One line of a ranking: a combination of values, with the trials that are its seeds."""

    values: dict[str, Any]
    """The values of the swept keys, without the seeds and the fold."""
    trials: list[int]
    """The numbers of the trials that completed, best first."""
    failed: int
    unfinished: int
    mean: float
    deviation: float | None
    """The sample standard deviation; None for one trial."""

    @property
    def folders(self) -> str:
        """Where its trials are, and how many it lacks."""
        listed = ", ".join(map(str, sorted(self.trials)[:_TRIALS_LISTED]))
        listed += ", ..." if len(self.trials) > _TRIALS_LISTED else ""
        lacking = {"failed": self.failed, "unfinished": self.unfinished}
        return listed + "".join(f" ({n} more {word})" for word, n in lacking.items() if n)


def rank(trials: Sequence[Trial], maximize: bool, seeds: int = 1) -> list[Standing]:
    """The combinations of values, best first. Each is due so many `seeds`.

    A mean over the seeds that are left flatters. So values that were pruned with any seed are not
    ranked, and those with a seed that failed or is yet to finish come after all that are whole.
    """
    sign = -1 if maximize else 1
    groups: dict[str, dict[str, Trial]] = {}
    for trial in sorted(trials, key=lambda trial: trial.objective is None):
        # An equal trial, which format 1 could draw, tells nothing about noise.
        groups.setdefault(trial.group, {}).setdefault(json.dumps(trial.values), trial)
    standings = []
    for group in (list(by_values.values()) for by_values in groups.values()):
        scored = sorted((sign * t.objective, t.number) for t in group if t.objective is not None)
        statuses = [trial.status for trial in group]
        if "pruned" not in statuses and (values := [sign * value for value, _ in scored]):
            standings.append(
                Standing(
                    values=group[0].unseeded,
                    trials=[number for _, number in scored],
                    failed=statuses.count("failed"),
                    unfinished=max(seeds, len(group)) - len(scored) - statuses.count("failed"),
                    mean=statistics.fmean(values),
                    deviation=statistics.stdev(values) if len(values) > 1 else None,
                )
            )
    return sorted(standings, key=lambda s: (s.failed > 0, s.unfinished > 0, sign * s.mean))


def confirmations(sweep: Sweep, explored: Sequence[Trial]) -> list[Values]:
    """The leaders' values with each new seed, on all their splits; once the rest has ended."""
    ended = all(trial.status in ENDED for trial in explored)
    if not (sweep.options.confirm and ended and len(explored) >= sweep.size):
        return []
    due = (
        trial.values | {"seed": sweep.new_seed + n}
        for leader in rank(explored, sweep.maximize, sweep.seeds)[:LEADERS]
        for n in range(sweep.options.confirm)
        for trial in explored
        if trial.group == canonical(leader.values)
    )
    return list({canonical(values): values for values in due}.values())
