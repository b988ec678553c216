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


def recorded_directions(results: Sequence[Result], keys: Mapping[str, Any]) -> dict[str, str]:
    """By node, whether the commands took `lower` or `higher` values to be the better ones.

    `keys` are the run's config by dotted keys.
    """
    found: dict[str, str] = {}
    for entry in results:
        maximised = dict.fromkeys(_maximised_in_format1(entry, keys), "higher")
        found |= entry.get("directions", maximised)
    return found


def _maximised_in_format1(entry: Result, keys: Mapping[str, Any]) -> list[str]:
    """The nodes that a command was told to maximise, for format 1 has no directions."""

    def stopping(key: str) -> Any:
        key = f"sgd.early_stopping.{key}"
        return keys.get(f"{entry['command']}.{key}", keys.get(key))

    if entry.get("epochs") and stopping("maximize") is True:
        return [stopping("metric")] if stopping("metric") else [*entry["epochs"][0]["metrics"]][:1]
    named = keys.get(f"{entry['command']}.maximize") or []
    return [named] if isinstance(named, str) else list(named)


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
