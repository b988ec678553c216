"""Reading the entries of results.json."""

from collections.abc import Mapping, Sequence
from typing import Any

from expctl.runs.monitor import Result


def titles(results: Sequence[Result]) -> list[str]:
    """A name for each entry that later entries do not change: its command's, if that is free."""
    names: list[str] = []
    for entry in results:
        name = entry["command"]
        if name in names:
            name = f"{name}/{entry['action']}"
        names.append(f"{name}/{len(names) + 1}" if name in names else name)
    return names


def scored_rows(entry: Result) -> list[Result]:
    """Whatever has `metrics`: training's epochs, the models of `cv`, or the one score of a test."""
    for key in ("epochs", "models"):
        if isinstance(rows := entry.get(key), list) and all(isinstance(r, dict) for r in rows[:1]):
            return rows
    if "metrics" in entry:
        return [{key: entry[key] for key in ("samples", "metrics") if key in entry}]
    return []


def lowest(rows: Sequence[Result], key: str) -> dict[str, tuple[float, int]]:
    """Each node's least value under `key`, and the first epoch that has it."""
    least: dict[str, tuple[float, int]] = {}
    for row in rows:
        for node, value in (row.get(key) or {}).items():
            if value is not None and (node not in least or value < least[node][0]):
                least[node] = value, row.get("epoch", 0)
    return least


def best_models(entry: Result) -> dict[str, tuple[float, int]]:
    """What `cv` or training chose for each node: the value and its epoch."""
    return {node: (best["value"], best["epoch"]) for node, best in entry.get("best", {}).items()}


def best_validation(entry: Result) -> dict[str, tuple[float, int]]:
    """A training's best epochs. One that has not ended has chosen none, and gets its lowest."""
    least = lowest(scored_rows(entry), "validation")
    return least | best_models(entry) if least else {}


def maximised(results: Sequence[Result]) -> set[str]:
    """The scores on the validation set for which a training chose the highest epoch."""
    names = set()
    for entry in results:
        least, best = lowest(scored_rows(entry), "validation"), best_validation(entry)
        names |= {f"validation.{node}" for node in least if best[node][0] > least[node][0]}
    return names


def scores(results: Sequence[Result]) -> dict[str, float]:
    """A run's figures under the names that `objective` uses.

    `<command>.<node>` is a test's score, training's last epoch or the best model of `cv`.
    `validation.<node>` is the best of the last training that was validated.
    """
    figures: dict[str, float] = {}
    for entry in results:
        rows = scored_rows(entry)
        own = best_models(entry) if "models" in entry else lowest(rows[-1:], "metrics")
        for prefix, values in ((entry["command"], own), ("validation", best_validation(entry))):
            figures |= {f"{prefix}.{node}": value for node, (value, _) in values.items()}
    return figures


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A config by dotted keys. Lists stay whole."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
