"""Runs that differ only in seed or fold, taken together."""

import json
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from expctl.runs.compare.models import circumstances
from expctl.runs.records.results import scores
from expctl.runs.records.stored import StoredRun

_WITHOUT_EFFECT = {"make_mode", "done_file", "stderr", "cpu_threads", "objective", "sweep"}


def repetition(key: str) -> str | None:
    """`seed`, `split` or `fold` for a key that only draws the same experiment again."""
    endings = {".reader.split.seed": "split", ".reader.split.fold": "fold"}
    found = (word for ending, word in endings.items() if f".{key}".endswith(ending))
    return "seed" if key == "seed" else next(found, None)


@dataclass(frozen=True)
class Spread:
    """A score's mean over some runs, and its sample standard deviation if they are several."""

    mean: float
    deviation: float | None
    n: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        deviation = statistics.stdev(values) if len(values) > 1 else None
        return cls(statistics.fmean(values), deviation, len(values))


@dataclass(frozen=True)
class Repeat:
    """One completed run of a group."""

    keys: Mapping[str, Any]
    """The keys of the run's config; at least those in which it differs from the others."""
    scores: Mapping[str, float]
    run: StoredRun | None = None

    @property
    def draw(self) -> dict[str, Any]:
        """The run's `seed`, `split` and `fold`, where they are set."""
        return {word: value for key, value in self.keys.items() if (word := repetition(key))}


@dataclass(frozen=True)
class Group:
    values: Mapping[str, Any]
    """What sets it apart from the other groups."""
    repeats: Sequence[Repeat]

    @cached_property
    def spreads(self) -> dict[str, Spread]:
        """Each score over the runs in which it is a number."""
        found: dict[str, list[float]] = {}
        for repeat in self.repeats:
            for name, value in repeat.scores.items():
                if math.isfinite(value):
                    found.setdefault(name, []).append(value)
        return {name: Spread.of(values) for name, values in found.items()}

    @property
    def runs(self) -> list[StoredRun]:
        return [repeat.run for repeat in self.repeats if repeat.run]


def grouped(runs: Iterable[StoredRun]) -> list[Group]:
    """The completed runs, in groups of one config and the same data.

    A run that was made again counts once, as its latest: its copy tells nothing about noise.
    """
    found: dict[str, tuple[dict[str, Any], dict[str, Repeat]]] = {}
    for run in sorted(runs, key=lambda run: run.provenance["started"]):
        if run.status == "completed":
            values, repeat = _experiment(run), Repeat(run.keys, run.scores, run)
            _, repeats = found.setdefault(_spelled(values), (values, {}))
            repeats[_spelled(repeat.draw)] = repeat
    experiments = [values for values, _ in found.values()]
    keys = dict.fromkeys(key for values in experiments for key in values)
    differing = [key for key in keys if len({_spelled(e.get(key)) for e in experiments}) > 1]
    # Where files have other names, their hashes add nothing.
    shown = [key for key in differing if " " not in key or key.split()[-1] not in differing]
    return [
        Group({key: values.get(key) for key in shown}, list(repeats.values()))
        for values, repeats in found.values()
    ]


def _spelled(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _experiment(run: StoredRun) -> dict[str, Any]:
    """All that decides a run's scores, other than its seeds and fold."""
    written = {file["path"] for file in run.provenance["outputs"].values()}
    keys = {
        key: value
        for key, value in run.keys.items()
        if not repetition(key)
        and key.partition(".")[0] not in _WITHOUT_EFFECT
        and not (isinstance(value, str) and value in written)
    }
    data = {key: sha for key, sha in circumstances(run).items() if key.startswith("content of ")}
    return {"name": run.name, **keys, **data}


def repetitions(groups: Sequence[Group]) -> str:
    """What the runs of a group differ in, such as `seeds and folds`."""
    words = [
        f"{word}s"
        for word in ("seed", "split", "fold")
        if any(len({str(r.draw.get(word)) for r in group.repeats}) > 1 for group in groups)
    ]
    return " and ".join(words)


def baselines(groups: Sequence[Group]) -> dict[str, Spread]:
    """The scores of always predicting one constant, where all groups have the same."""
    found = [
        Group({}, [Repeat({}, _baseline(run)) for run in group.runs]).spreads for group in groups
    ]
    return {
        name: spread
        for name, spread in (found[0] if found else {}).items()
        if all(
            name in own and math.isclose(own[name].mean, spread.mean, rel_tol=1e-5) for own in found
        )
    }


def _baseline(run: StoredRun) -> dict[str, float]:
    return scores([{"command": e["command"], "metrics": e.get("baseline")} for e in run.results])


def held_out_scores(groups: Sequence[Group]) -> list[str]:
    """The scores worth a column: those of tests, or else of validation, or else all."""
    names = list(dict.fromkeys(name for group in groups for name in group.spreads))
    runs = [run for group in groups for run in group.runs]
    trainings = {entry["command"] for run in runs for entry in run.results if "epochs" in entry}
    held_out = [name for name in names if name.partition(".")[0] not in trainings]
    tested = [name for name in held_out if not name.startswith("validation.")]
    return tested or held_out or names
