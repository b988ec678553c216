"""What a test saw of a model's predictions: curves, scatter plots and the worst records."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from expctl.runs.compare.groups import Group
from expctl.runs.compare.table import spelled
from expctl.runs.display.summary import Grid, figure
from expctl.runs.report.charts import NARROW, SHARES, WIDE, Axis, Series, chart, drawable
from expctl.runs.report.markup import Content, Html, table, tag

MOST_GROUPS = 4
MOST_RUNS = 10
_DIAGONAL = Series("chance", [(0, 0), (1, 1)], None, style="guide")

Details = Mapping[str, Any]


def predictions(details: Details) -> Content:
    if found := details.get("classes"):
        return _classifier(found)
    if found := details.get("numbers"):
        return _regression(found)
    return None


def _classifier(found: Details) -> Content:
    curves, calibration = list(enumerate(found["curves"])), found["calibration"]
    named = _curve_charts([(colour, curve) for colour, curve in curves], NARROW)
    points = [(mean, rate) for mean, rate, _ in calibration]
    notes = [f"{rate:.1%} of {count:,} at {mean:.1%}" for mean, rate, count in calibration]
    tint = 0 if len(curves) == 1 else None
    is_top = found["calibrated"] == "largest"
    reliability = chart(
        "Calibration",
        "largest probability" if is_top else "predicted probability",
        [
            Series("", points, tint, line=False, notes=notes),
            Series("", points, tint, style="fine"),
            _DIAGONAL,
        ],
        SHARES,
        y_axis=SHARES,
        y_name="share that is right" if is_top else "share that is positive",
        width=NARROW,
    )
    caption = "The dashed lines are chance, and perfect calibration."
    if len(curves) < found["count"]:
        caption += f" Of {found['count']} classes, the {len(curves)} with the lowest AUC are drawn."
    keys = [(colour, f"{c['label']} ({c['share']:.1%} of the samples)") for colour, c in curves]
    return tag("div.charts.narrow", named, reliability), _keys(keys), tag("p.note.caption", caption)


def _curve_charts(curves: Sequence[tuple[int, Details]], width: int) -> Iterator[Html]:
    """ROC and precision-recall, from each curve with its colour."""
    shares = {round(curve["share"], 2) for _, curve in curves}
    share = curves[0][1]["share"] if curves else 0
    chance = Series("chance", [(0, share), (1, share)] * (len(shares) == 1), None, style="guide")
    for key, title, x_name, y_name, guide in (
        ("roc", "ROC", "false positive rate", "true positive rate", _DIAGONAL),
        ("precision_recall", "Precision and recall", "recall", "precision", chance),
    ):
        lines = [
            Series("", [(x, y) for x, y in curve[key]], colour, style="fine")
            for colour, curve in curves
        ]
        if lines:
            axes = {"y_axis": SHARES, "x_axis": SHARES}
            yield chart(title, x_name, [*lines, guide], **axes, y_name=y_name, width=width)


def _keys(keys: Sequence[tuple[int, str]]) -> Html:
    return tag("p.keys", (tag(f"span.key.c{colour}", text) for colour, text in keys))


def compared_curves(groups: Sequence[Group]) -> Content:
    """The leaders' curves of one class, with a line for each seed or fold."""
    curves, keys = [], []
    for colour, group in enumerate(groups[:MOST_GROUPS]):
        tests = [run.details[max(run.details)] for run in group.runs[:MOST_RUNS] if run.details]
        own = [found["curves"] for test in tests if (found := test.get("classes"))]
        if drawn := [(colour, each[0]) for each in own if len(each) == 1]:
            curves += drawn
            keys.append((colour, ", ".join(f"{k}={spelled(v)}" for k, v in group.values.items())))
    if len(curves) < 2:
        return None
    labels = ", ".join(dict.fromkeys(curve["label"] for _, curve in curves))
    return (
        tag("div.charts", _curve_charts(curves, WIDE)),
        _keys([(colour, text) for colour, text in keys if text]),
        tag("p.note.caption", f"A line for each run, for the class {labels}. Dashed is chance."),
    )


def _regression(found: Details) -> Content:
    charts = []
    for element, column in enumerate(found["points"]):
        points = [(a, b) for a, b in column if drawable(a) and drawable(b)]
        if not points:
            continue
        name = found["target"] + (f"[{element}]" if found["size"] > 1 else "")
        values = [value for point in points for value in point]
        both, ends = Axis.over(values, span=math.inf), (min(values), max(values))
        residuals = [(predicted, target - predicted) for target, predicted in points]
        errors = Axis.over([0, *(residual for _, residual in residuals)], span=math.inf)
        equal = Series("exact", [(x, x) for x in ends], None, style="guide")
        level = Series("exact", [(x, 0) for x in ends], None, style="guide")
        dots, misses = (Series("", xs, line=False, style="fine") for xs in (points, residuals))
        charts += [
            chart(f"Predictions against {name}", "target", [equal, dots], both, y_axis=both),
            chart(
                "Residuals: target − prediction", "prediction", [level, misses], both, y_axis=errors
            ),
        ]
    drawn, samples = len(found["points"][0]), found["samples"]
    caption = f"{drawn:,} of {samples:,} samples, drawn at random." if drawn < samples else None
    return charts and (tag("div.charts", charts), caption and tag("p.note.caption", caption))


def worst_records(details: Details) -> Content:
    if not (worst := details.get("worst")) or not worst["records"]:
        return None
    records = worst["records"]
    keys = [key for key in ("target", "prediction", "probability") if key in records[0]]
    rows = [
        [record["name"], *(_cell(record[key]) for key in keys), _cell(record["score"])]
        for record in records
    ]
    texts = 1 + sum(isinstance(records[0][key], str) for key in keys)
    grid = Grid([worst["named_by"], *keys, worst["node"]], rows, texts)
    caption = f"The records with the worst {worst['node']}. Look at them for wrong labels."
    return table(grid), tag("p.note.caption", caption)


def _cell(value: str | float | None) -> str:
    return value if isinstance(value, str) else figure(value) or "nan"
