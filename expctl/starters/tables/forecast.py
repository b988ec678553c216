"""The experiment that `expctl init --forecast N` writes: the next rows of a table's series."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.wording import counted
from expctl.starters.dry_read import DryRead
from expctl.starters.experiment import (
    COSINE_SEARCH,
    HOLDOUT,
    Starter,
    adamw,
    epochs_for,
    listed,
    scalar,
)
from expctl.starters.request import StarterRequest
from expctl.starters.tables.columns import TableColumn, title_of
from expctl.starters.tables.reading import Inputs, exclusions, file_lines, file_notes, new_file
from expctl.starters.tables.survey import TableSurvey, survey_table

_USUAL_LENGTH = 48
"""Rows of the past: two days of hours, seven weeks of days, or four years of months."""
_NAMED_LIKE_TIME = re.compile(r"(?i)year|time|t|date|day|week|period|step")

_NETWORK = """\
vars:
  hidden: 64
  length: ${{reader.window.length}}
macros:
  weigh(x, n, scale): last(conv1d(x, n, length, scale=scale))  # a dense layer over a whole window
nodes:  # expressions, in any order
  # The network sees and predicts changes from the last value, in units of their usual size.
  latest: last(past)
  change: past - broadcast_as(latest, past)
  unit: sequence_mean(abs(change)) + 0.01 / inv_std(past)
  x: change / broadcast_as(unit, past)
{features}\
  h: dropout(relu(weigh(x, hidden, 1){context}), rate=0.1)
  z: dense(h, target.dim, scale=0) + weigh(x, target.dim, 0)  # starts at no change
  prediction: latest + {steps} * unit
  loss: reduce_mean(abs(prediction - target) * inv_std(past))
  mae: reduce_mean(abs(prediction - target))
  rmse: rmse(target, prediction)
  naive_mae: reduce_mean(abs(latest - target))  # of "the same as last time", which mae should beat
criterion: loss  # what training minimises
metrics: [mae, naive_mae, rmse]
outputs: [prediction]
"""


def for_forecast(request: StarterRequest, horizon: int) -> Starter:
    if request.task not in (None, "regression") or request.class_weights:
        raise ExpctlError("--forecast predicts numbers, so it takes no --task or --class-weights")
    if horizon < 1:
        raise ExpctlError("--forecast is the number of rows to predict, from 1")
    if request.time == "false":
        raise ExpctlError("--forecast tests on the latest rows, so --time cannot be false")
    table = survey_table(replace(request, task="regression"))
    clock = _clock(table)
    table = _without_times(table, clock)
    length = min(max(_USUAL_LENGTH, 2 * horizon), max(table.rows // _series(table) // 5, 2))
    window: dict[str, Any] = {"length": length, "horizon": horizon}
    window |= {} if table.group is None else {"series": table.group}
    inputs, files = _inputs(table, clock), {"train": request.data}
    found = DryRead(files, streams=inputs.streams, **table.keys).findings("past")
    windows, unplaced = _try_windows(table, clock, inputs, window)
    reader = file_lines(table)
    if clock:
        reader += f"split: {{time: {scalar(clock.key)}}}  # train is earliest, and test latest\n"
    sizes = ", ".join(f"{key}: {scalar(value)}" for key, value in window.items())
    reader += f"window: {{{sizes}}}  # the rows that it sees, and those that it predicts\n"
    if skipped := max(found.skipped, unplaced):
        reader += f"max_errors: {skipped}  # rows with a fault, whose windows are skipped\n"
    labels = [label.key for label in table.labels]
    shape = f", shape: [{horizon}, {len(labels)}]" * (min(horizon, len(labels)) > 1)
    reader += "streams:  # the network's inputs\n" + inputs.text
    reader += f"  target: {{columns: {listed(labels)}, part: future{shape}}}\n"
    names, columns = " and ".join(map(title_of, labels)), len(labels) + len(table.features)
    ahead = f"the next {horizon} values" if horizon > 1 else "the next value"
    minibatch = 16 if windows < 300 else 64 if windows < 10_000 else 256
    return Starter(
        purpose=f"Predicts {ahead} of {names}, from {counted(columns, 'column')} "
        f"of {found.records:,} rows.",
        notes=[*_notes(table, clock, length), *file_notes(table, found)],
        reader=reader,
        network=_network(inputs, f"reshape(z, [{horizon}, {len(labels)}])" if shape else "z"),
        writing=_writing(table, clock),
        new=new_file(table),
        sgd=adamw(minibatch, min(epochs_for(1000, minibatch, windows), 100), 0.003),
        search=COSINE_SEARCH,
        objective="mae",
    )


def _series(table: TableSurvey) -> int:
    """How many series the table has."""
    return 1 if table.group is None else max(len(table.columns[table.group].values), 1)


def _clock(table: TableSurvey) -> TableColumn | None:
    """The column that orders each series. None stands for the order of the file."""
    path, least = table.request.data, 0.9 * table.rows / _series(table)
    if table.time is True:
        return None
    clock: TableColumn | None
    if table.time is not None:
        clock = table.columns[table.time]
        if (times := clock.dates.different if clock.dates else len(clock.values)) < least:
            raise ExpctlError(
                f"{path} has {table.rows:,} rows but only {times:,} times in {clock.title}; name "
                "the column that tells its series apart with --group, or if it is one series in "
                "the file's order, add --time true"
            )
        return clock
    others = [c for c in table.columns.values() if c not in table.labels and c.key != table.group]
    named = [c for c in others if _NAMED_LIKE_TIME.fullmatch(c.title) and not c.is_text]
    clock = next((column for column in named if len(column.values) >= least), None)
    if clock is None and {"year", "month"} <= {column.title.lower() for column in others}:
        raise ExpctlError(
            f"the years and months of {path} do not rise from row to row; sort it, or give it a "
            "column of dates, or if each series begins with its earliest row, add --time true"
        )
    return clock


def _without_times(table: TableSurvey, clock: TableColumn | None) -> TableSurvey:
    """A later period lies beyond all the times of training, so only their seasons can help."""
    times = {
        column.key: "its later values are unlike all in training"
        for column in table.features
        if (not column.dates if column is clock else column.dates or column.title.lower() == "year")
    }
    features = [column for column in table.features if column.key not in times]
    return replace(table, features=features, left_out={**table.left_out, **times})


def _inputs(table: TableSurvey, clock: TableColumn | None) -> Inputs:
    labels = [label.key for label in table.labels]
    streams: dict[str, Any] = {"past": {"columns": labels, "missing": "mean"}}
    text = f"  past: {{columns: {listed(labels)}, missing: mean}}\n"
    if clock and clock in table.features:
        streams["calendar"] = {"date_columns": (dates := [clock.key])}
        text += f"  calendar: {{date_columns: {listed(dates)}}}  # the time, weekday and season\n"
    if any(column is not clock for column in table.features):
        unused = [*table.left_out, *([] if table.group is None else [table.group])]
        streams["features"] = {"columns": "rest", "exclude": unused}
        text += "  features:\n    columns: rest  # of the past only\n" + exclusions(table)
    return Inputs(streams, text)


def _try_windows(
    table: TableSurvey, clock: TableColumn | None, inputs: Inputs, window: dict[str, Any]
) -> tuple[int, int]:
    """The number of training windows, and of the rows that have no time or no series."""
    target = {"columns": [label.key for label in table.labels], "part": "future"}
    dry = DryRead(
        {"train": table.request.data},
        streams={**inputs.streams, "target": target},
        window=window,
        holdout={"validation": HOLDOUT, "test": HOLDOUT},
        split={"time": clock.key} if clock else {},
        **table.keys,
    )
    try:
        division = dry.division()
    except Refusal as refusal:
        (problem, *_), horizon = refusal.problems, window["horizon"]
        if problem.key not in ("reader.split", "reader.holdout"):
            raise
        raise ExpctlError(
            f"{table.request.data} has too few rows or times to hold out two periods for forecasts "
            f"of {horizon:,}: that {problem.message}"
        ) from refusal
    nameless = 0 if table.group is None else table.rows - table.columns[table.group].count
    return len(division.records("train")), len(division.facts.skipped) + nameless


def _network(inputs: Inputs, steps: str) -> str:
    """`steps` is z in the shape of the target."""
    context, features = [], ""
    if "calendar" in inputs.streams:
        features += "  season: last(calendar)[1:]  # without the time itself\n"
        context.append("season")
    if "features" in inputs.streams:
        features += "  others: clip(normalize(features), -5, 5)\n"
        context += ["last(others)", "sequence_mean(others)"]
    joined = f"concat([{', '.join(context)}])" if len(context) > 1 else "season"
    return _NETWORK.format(
        features=features, context=f" + dense({joined}, hidden)" * bool(context), steps=steps
    )


def _writing(table: TableSurvey, clock: TableColumn | None) -> str:
    copied = [key for key in (table.group, clock.key if clock else None) if key is not None]
    return f"input_columns: {listed(copied)}  # of the last row that it saw\n" if copied else ""


def _notes(table: TableSurvey, clock: TableColumn | None, length: int) -> Iterator[str]:
    order = f"by {clock.title}" if clock else "as in the file, earliest first"
    yield f"Each forecast sees the last {length} rows, {order}. The test period is the latest."
    if table.group is not None:
        yield f"Each {title_of(table.group)} is a series of its own."
    yield 'The score to beat is naive_mae, that of "the same as last time".'
    for column, why in table.left_out.items():
        yield f"{title_of(column)} is left out: {why}."
