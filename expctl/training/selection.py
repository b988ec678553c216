"""The best epochs by the validation set, and early stopping."""

import math
from collections.abc import Mapping

from expctl.training.options import EarlyStopping
from expctl.training.state import Best, Progress


def after_validation(
    progress: Progress, scores: Mapping[str, float], stopping: EarlyStopping | None, criterion: str
) -> Progress:
    """The progress with the epoch that just ended taken into account. The earliest wins a tie."""
    watched = stopping and (stopping.metric or criterion)

    def better(name: str, than: Best | None, by: float = 0) -> bool:
        sign = -1 if stopping and stopping.maximize and name == watched else 1
        value = scores.get(name, math.nan)
        return math.isfinite(value) and (than is None or sign * (than.value - value) > by)

    def now(name: str) -> Best:
        return Best(epoch=progress.epoch, value=scores[name])

    best = progress.best | {
        name: now(name) for name in scores if better(name, progress.best.get(name))
    }
    improved, stopped = progress.improved, progress.stopped
    if stopping and watched:
        improved = now(watched) if better(watched, improved, stopping.min_delta) else improved
        if progress.epoch - (improved.epoch if improved else 0) >= stopping.patience:
            stopped = f"validation {watched} has not improved for {stopping.patience} epochs"
    return progress.model_copy(update={"best": best, "improved": improved, "stopped": stopped})
