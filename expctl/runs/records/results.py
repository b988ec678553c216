"""Reading the entries of results.json."""

from collections.abc import Iterator, Mapping, Sequence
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


def kept_row(entry: Result) -> Result:
    """The scores of the model that a command leaves: for a training, of the epoch that it kept.

    A training that has not ended leaves its latest epoch.
    """
    rows = scored_rows(entry)
    if "final_epoch" in entry:
        rows = [row for row in rows if row.get("epoch") == entry["final_epoch"]]
    return rows[-1] if rows else {}


def best_models(entry: Result) -> dict[str, tuple[float, int]]:
    """What `cv` or training chose for each node: the value and its epoch."""
    return {node: (best["value"], best["epoch"]) for node, best in entry.get("best", {}).items()}


def recorded_directions(results: Sequence[Result]) -> dict[str, str]:
    """By node, whether the commands took `lower` or `higher` values to be the better ones."""
    found: dict[str, str] = {}
    for entry in results:
        found |= entry.get("directions") or dict.fromkeys(_maximised_in_format1(entry), "higher")
    return found


def _maximised_in_format1(entry: Result) -> Iterator[str]:
    """Format 1 has no directions, but a best value that is not the lowest shows one."""
    rows = [row.get("validation") or row.get("metrics") or {} for row in scored_rows(entry)]
    for node, (best, _) in best_models(entry).items():
        if any(row[node] < best for row in rows if row.get(node) is not None):
            yield node


def scores(results: Sequence[Result]) -> dict[str, float]:
    """A run's figures under the names that `objective` uses.

    `<command>.<node>` is a test's score, that of the best model of `cv`, or the training score of
    the epoch that was kept. `validation.<node>` is of the model that the last training kept.
    """
    figures: dict[str, float | None] = {}
    for entry in results:
        kept = kept_row(entry)
        own = kept.get("metrics")
        if "models" in entry:
            own = {node: value for node, (value, _) in best_models(entry).items()}
        for prefix, values in ((entry["command"], own), ("validation", kept.get("validation"))):
            figures |= {f"{prefix}.{node}": value for node, value in (values or {}).items()}
    return {name: value for name, value in figures.items() if value is not None}


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A config by dotted keys. Lists stay whole."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
