"""How the records were divided into data sets, and what those have in common."""

from collections.abc import Mapping
from typing import Any

from expctl.runs.display.summary import Grid, setting
from expctl.runs.report.markup import Content, table, tag

MOST_CLASSES = 8


def split(found: Mapping[str, Any]) -> Content:
    """From the `split` of a test's result: a row for each data set, with its rarest classes."""
    sets = found["sets"]
    counts = {name: facts.get("classes") or {} for name, facts in sets.items()}
    labels = list(dict.fromkeys(label for classes in counts.values() for label in classes))
    rarest = sorted(labels, key=lambda label: sum(c.get(label, 0) for c in counts.values()))
    shown = [label for label in labels if label in rarest[:MOST_CLASSES]]
    sizes = [key for key in ("records", "groups") if any(f.get(key) for f in sets.values())]
    rows = [
        [
            name,
            *(f"{facts[key]:,}" if facts.get(key) else "" for key in sizes),
            *(_share(counts[name], label) for label in shown),
        ]
        for name, facts in sets.items()
    ]
    options = ", ".join(f"{key}: {setting(value)}" for key, value in found["options"].items())
    notes = [f"Split with {options}."] if options else []
    if len(shown) < len(labels):
        notes.append(f"Of {len(labels):,} classes, the {len(shown)} rarest are shown.")
    if found.get("duplicates") == 0:
        notes.append("No scored record is equal to a training record.")
    overlaps = {
        "duplicates": "Scored records that are equal to a training record: {:,}. "
        "If they are copies, the scores are too good.",
        "shared_groups": "Scored groups that are in the training data too: {:,}. "
        "The scores are not those for new groups.",
    }
    return (
        table(Grid(["data set", *sizes, *(f"class {label}" for label in shown)], rows)),
        tag("p.note.caption", " ".join(notes)),
        [
            tag("p.remark", what.format(found[key]))
            for key, what in overlaps.items()
            if found.get(key)
        ],
    )


def _share(classes: Mapping[str, int], label: str) -> str:
    count, total = classes.get(label, 0), sum(classes.values())
    return f"{count:,} ({count / total:.1%})" if total else ""
