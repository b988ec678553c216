"""Trials in order of their objective, those that differ only in seed taken together."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from expctl.runs.summary import Grid, figure, setting
from expctl.sweeps.trials import Trial

_TRIALS_LISTED = 8


@dataclass(frozen=True)
class Standing:
    values: dict[str, Any]
    """Of the swept keys but `seed`."""
    trials: list[int]
    """Those that completed, best first."""
    failed: int
    mean: float
    deviation: float | None
    """The sample standard deviation; None for one trial."""

    @property
    def shown(self) -> str:
        spread = "" if self.deviation is None else f" ± {self.deviation:.2g}"
        return figure(self.mean) + spread


def rank(trials: Sequence[Trial], maximize: bool) -> list[Standing]:
    """Best first. Values that failed with some seed come after all that never failed."""
    sign = -1 if maximize else 1
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(json.dumps(_unseeded(trial)), []).append(trial)
    standings = []
    for group in groups.values():
        # A search can draw the same trial twice, which tells nothing about noise.
        by_seed = {str(t.values.get("seed")): t for t in reversed(group) if t.objective is not None}
        scored = sorted((sign * (t.objective or 0), t.number) for t in by_seed.values())
        if values := [sign * value for value, _ in scored]:
            standings.append(
                Standing(
                    values=_unseeded(group[0]),
                    trials=[number for _, number in scored],
                    failed=sum(trial.status == "failed" for trial in group),
                    mean=statistics.fmean(values),
                    deviation=statistics.stdev(values) if len(values) > 1 else None,
                )
            )
    return sorted(standings, key=lambda standing: (standing.failed > 0, sign * standing.mean))


def _unseeded(trial: Trial) -> dict[str, Any]:
    return {key: value for key, value in trial.values.items() if key != "seed"}


def noise_note(standings: Sequence[Standing]) -> str | None:
    """A warning if others are no further from the first than seeds alone move either of them."""
    close = 0
    for first, other in ((standings[0], other) for other in standings[1:]):
        deviations = [d for d in (first.deviation, other.deviation) if d is not None]
        if not deviations or abs(first.mean - other.mean) > max(deviations):
            break
        close += 1
    if not close:
        return None
    return (
        f"The first {close + 1} are within the noise between seeds: their means differ by no more "
        "than a deviation."
    )


def ranking_grid(ranking: Sequence[Standing], objective: str | None) -> Grid:
    def trials(standing: Standing) -> str:
        listed = ", ".join(map(str, sorted(standing.trials)[:_TRIALS_LISTED]))
        listed += ", ..." if len(standing.trials) > _TRIALS_LISTED else ""
        return f"{listed} ({standing.failed} more failed)" if standing.failed else listed

    keys = list(ranking[0].values)
    rows = [
        [
            str(place),
            *(setting(standing.values[key]) for key in keys),
            standing.shown,
            trials(standing),
        ]
        for place, standing in enumerate(ranking, 1)
    ]
    header = ["rank", *keys, objective or "", "folders"]
    return Grid(header, rows, text_columns=len(header))
