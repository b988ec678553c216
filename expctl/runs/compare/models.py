"""How two models differ, and what else was different about their runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from expctl.graph.graph import Graph
from expctl.graph.model import load_model
from expctl.runs.display.summary import setting
from expctl.runs.records.results import flatten
from expctl.runs.records.stored import StoredRun


class Likeness(IntEnum):
    """How near two results are; a higher value is further."""

    IDENTICAL = 0
    CLOSE = 1
    DIFFERENT = 2


@dataclass(frozen=True)
class Finding:
    """How alike two models, files or sets of scores are, and a sentence that says so."""

    likeness: Likeness
    text: str


def distance(first: Any, second: Any) -> float:
    """The largest difference of two arrays, relative where values are above 1 in size."""
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    with np.errstate(invalid="ignore"):
        gaps = np.abs(a - b) / np.maximum(1, np.maximum(np.abs(a), np.abs(b)))
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return float(np.where(same, 0, np.nan_to_num(gaps, nan=np.inf)).max(initial=0))


def compare_models(first: Path, second: Path, tolerance: float) -> Finding:
    a, b = load_model(first), load_model(second)
    if change := next(_graph_changes(a.graph, b.graph), None):
        return Finding(Likeness.DIFFERENT, f"different graphs: {change}")
    if lacking := sorted(a.tensors.keys() ^ b.tensors.keys()):
        return Finding(Likeness.DIFFERENT, f"same graph; only one has a value for {lacking[0]}")
    for name, stream in a.streams.items():
        if name in b.streams and stream.labels != b.streams[name].labels:
            return Finding(Likeness.DIFFERENT, f"same graph; {name} has other labels")
    if all(value.tobytes() == b.tensors[name].tobytes() for name, value in a.tensors.items()):
        return Finding(Likeness.IDENTICAL, "same graph, weights identical bit for bit")
    gap, name = max((distance(value, b.tensors[name]), name) for name, value in a.tensors.items())
    where = f"largest difference {gap:.2g}, in {name}"
    if gap <= tolerance:
        return Finding(Likeness.CLOSE, f"same graph, weights equal within {tolerance:g} ({where})")
    return Finding(Likeness.DIFFERENT, f"same graph, different weights ({where})")


def _graph_changes(a: Graph, b: Graph) -> Iterator[str]:
    for node in a:
        if node.name not in b:
            continue
        other = b[node.name]
        if node.shape != other.shape:
            yield f"{node.owner} is {list(node.known_shape)} against {list(other.known_shape)}"
        elif (node.op, node.inputs, node.attrs) != (other.op, other.inputs, other.attrs):
            yield f"{node.owner} is computed otherwise"
    for name in sorted(a.nodes.keys() ^ b.nodes.keys(), key=lambda name: ("~" in name, name)):
        yield f"only one has the node {name}"
    for role in ("criterion", "metrics", "outputs"):
        if getattr(a, role) != getattr(b, role):
            yield f"they differ in their {role}"


def circumstances(run: StoredRun) -> dict[str, Any]:
    """What can change a result besides the config, by dotted names."""
    return _circumstances(run.provenance)


def _circumstances(facts: Mapping[str, Any]) -> dict[str, Any]:
    found = flatten({key: facts[key] for key in ("versions", "hardware", "ranks") if key in facts})
    for name, plugin in facts.get("plugins", {}).items():
        found[f"plugin {name}"] = plugin["sha256"][:12]
    if git := facts.get("git"):
        found["git.commit"] = git["commit"][:12]
    for key, file in facts.get("inputs", {}).items():
        found[f"content of {key}"] = (file["sha256"] or "unknown")[:12]
        if listed := file.get("listed_sha256"):
            found[f"content of the files listed in {key}"] = listed[:12]
    return found


def changes(before: StoredRun, after: StoredRun) -> list[str]:
    """In words, what differs between two runs in config, data, versions and hardware."""
    # A rerun's outputs are always elsewhere.
    moved = {key for key, value in after.keys.items() if "${run_dir}" in str(value)}
    old, new = before.keys | circumstances(before), after.keys | circumstances(after)
    lines = [
        f"{key}: {_shown(old, key)} -> {_shown(new, key)}"
        for key in old | new
        if old.get(key) != new.get(key) and key not in moved
    ]
    was, now = ((run.provenance.get("git") or {}).get("changed") for run in (before, after))
    if was is not None and now is not None and was != now:
        names = sorted(name for name in was | now if was.get(name, "") != now.get(name, ""))
        lines.append(f"git: other uncommitted changes in {', '.join(names):.200}")
    for resume in before.provenance.get("resumes", ()):
        lines += [
            f"{key}: {_shown(old, key)} -> {setting(value)} when the first run was resumed"
            for key, value in _circumstances(resume).items()
            if value != old.get(key)
        ]
    changed = before.provenance.get("changed_inputs", ())
    return lines + [f"content of {key}: changed during the first run" for key in changed]


def _shown(values: Mapping[str, Any], key: str) -> str:
    return setting(values[key]) if key in values else "not set"
