"""Whether a rerun came out as the first run did."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.runs.compare.models import Finding, Likeness, compare_models, distance
from expctl.runs.monitor import Result
from expctl.runs.records.inputs import path_hash
from expctl.runs.records.results import flatten, scored_rows, titles
from expctl.runs.records.stored import MODEL_SUFFIX, StoredRun


def findings(first: StoredRun, second: StoredRun, tolerance: float) -> list[Finding]:
    """A finding for each command's scores and each written file, as far as `first` got."""
    found = []
    for title, old, new in zip_longest(titles(first.results), first.results, second.results):
        if old is not None and scored_rows(old):
            scores = _compare_scores(old, new or {}, tolerance)
            found.append(Finding(scores.likeness, f"{title}: {scores.text}"))
    finished = tuple(f"{e['command']}." for e in first.results if e.get("status") == "completed")
    for key, file in first.provenance.get("outputs", {}).items():
        new = second.provenance["outputs"].get(key)
        if new is None or not key.startswith(finished):
            continue
        old_path, new_path = first.locate(file["path"]), second.locate(new["path"])
        # A folder, such as a SavedModel, holds identifiers that differ each time.
        if new_path.is_file() and (known := file["sha256"] or path_hash(old_path)):
            name = file["path"].removeprefix("${run_dir}/")
            same = _compare_files(old_path, known, new_path, tolerance)
            found.append(Finding(same.likeness, f"{name}: {same.text}"))
    return found


def _compare_scores(old: Result, new: Result, tolerance: float) -> Finding:
    before, after = scored_rows(old), scored_rows(new)
    gaps = list(_gaps(before, after))
    beyond = next((text for gap, text in gaps if gap > tolerance), None)
    unfinished = old.get("status") != "completed"
    if beyond:
        earlier = f" (bits differ from {gaps[0][1]})" if gaps[0][1] != beyond else ""
        return Finding(Likeness.DIFFERENT, f"first differs at {beyond}{earlier}")
    if len(after) < len(before) or (len(after) > len(before) and not unfinished):
        shorter = min(len(before), len(after))
        text = f"first differs at epoch {shorter + 1}: {len(before)} epochs against {len(after)}"
        return Finding(Likeness.DIFFERENT, text)
    if gaps:
        return Finding(Likeness.CLOSE, f"equal within {tolerance:g}; first differs at {gaps[0][1]}")
    unit = "epochs" if "epochs" in old else "models' scores"
    what = f"all {len(before):,} {unit}" if len(before) > 1 else "the scores"
    return Finding(Likeness.IDENTICAL, f"{what} are identical")


def _gaps(before: list[Result], after: list[Result]) -> Iterator[tuple[float, str]]:
    for old, new in zip(before, after, strict=False):
        a, b = _figures(old), _figures(new)
        place = f"epoch {old['epoch']}, " if "epoch" in old else ""
        for name in a | b:
            if a.get(name) != b.get(name):
                text = (
                    f"{place}{name.removeprefix('metrics.')}: {a.get(name)} against {b.get(name)}"
                )
                yield distance(a.get(name), b.get(name)), text


def _figures(row: Result) -> dict[str, Any]:
    return flatten({key: row[key] for key in ("samples", "metrics", "validation") if row.get(key)})


def _compare_files(old: Path, old_hash: str, new: Path, tolerance: float) -> Finding:
    if path_hash(new) == old_hash:
        return Finding(Likeness.IDENTICAL, "identical bit for bit")
    if path_hash(old) != old_hash:
        return Finding(Likeness.DIFFERENT, "has another hash; the first is gone or was replaced")
    try:
        if old.suffix == MODEL_SUFFIX:
            found = compare_models(old, new, tolerance)
            return Finding(max(found.likeness, Likeness.CLOSE), found.text)
        return _compare_texts(old, new, tolerance)
    except (ExpctlError, UnicodeDecodeError):
        return Finding(Likeness.DIFFERENT, "has other bytes")


def _compare_texts(old: Path, new: Path, tolerance: float) -> Finding:
    with old.open(encoding="utf-8") as before, new.open(encoding="utf-8") as after:
        for number, lines in enumerate(zip_longest(before, after, fillvalue="\0"), 1):
            words = zip_longest(*(line.replace(",", " ").split() for line in lines), fillvalue="")
            if not all(a == b or _close(a, b, tolerance) for a, b in words):
                return Finding(Likeness.DIFFERENT, f"first differs on line {number}")
    return Finding(Likeness.CLOSE, f"its numbers are equal within {tolerance:g}")


def _close(a: str, b: str, tolerance: float) -> bool:
    try:
        return distance(float(a), float(b)) <= tolerance
    except ValueError:
        return False
