"""Which of a sweep's keys mattered, counting the trials that were pruned or failed too."""

from collections.abc import Sequence
from statistics import fmean

from expctl.runs.compare.effects import Effect, effects
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import ENDED, Trial


def key_effects(sweep: Sweep, trials: Sequence[Trial]) -> list[Effect]:
    """Each seed of a whole grid is evidence of its own.

    Folds are not, since they share their records, and neither are seeds that were pruned together.
    """
    by_seed = not (sweep.is_search or sweep.options.prune)
    found: dict[tuple[str, object], list[Trial]] = {}
    for trial in trials if sweep.objective else ():
        seed = trial.values.get("seed") if by_seed else None
        found.setdefault((trial.group, seed), []).append(trial)
    ended = {
        (group, seed): members
        for (group, seed), members in found.items()
        if all(trial.status in ENDED for trial in members)
    }
    return effects(
        [members[0].unseeded for members in ended.values()],
        [_loss(members, -1 if sweep.maximize else 1) for members in ended.values()],
        [seed for _, seed in ended],
    )


def _loss(trials: Sequence[Trial], sign: int) -> tuple[float, ...]:
    """Completed trials come first, then pruned ones by how far they came, and last failed ones."""
    if any(trial.status == "failed" for trial in trials):
        return (2,)
    if len(scores := [t.objective for t in trials if t.objective is not None]) == len(trials):
        return 0, sign * fmean(scores)
    curves = [trial.curve for trial in trials if trial.curve]
    if not curves:
        return (2,)
    return 1, -max(map(len, curves)), sign * fmean(curve[-1] for curve in curves)
