"""The `reader` of a table's experiment, tried on the file before it is written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expctl.core.errors import ExpctlError, Refusal
from expctl.data.formats.table.delimited.csv import Csv
from expctl.data.splits.doubts import doubts
from expctl.starters.dry_read import DryRead, Findings
from expctl.starters.experiment import (
    HOLDOUT,
    data_sets,
    list_of,
    listed,
    reader_keys,
    require_records,
    scalar,
)
from expctl.starters.tables.columns import title_of
from expctl.starters.tables.dialect import typed_format
from expctl.starters.tables.survey import NAME_IT, TableSurvey
from expctl.starters.tables.targets import Target, targets_of

_SPLITS = {
    "stratify": "each data set has the same shares of the classes",
    "group": "rows with one value stay in one data set",
    "time": "train is earliest, and test latest",
}


@dataclass(frozen=True)
class Inputs:
    """The streams that a network predicts from."""

    streams: Mapping[str, Mapping[str, Any]]
    text: str
    """The same as lines of `reader.streams`, with comments."""


@dataclass(frozen=True)
class Reading:
    text: str
    """The lines of `reader`."""
    notes: Sequence[str]
    targets: Sequence[Target]
    rows: int
    """Of all data sets together."""


def feature_streams(table: TableSurvey) -> Inputs:
    """`features`, and for text beside numbers `categories`. The table must have a feature."""
    categories = [column.key for column in table.categories]
    apart = len(categories) < len(table.features)
    dates = [column.key for column in table.dates]
    what = "an empty cell takes its column's mean" if apart else "each text becomes one-hot"
    text = f"  features:\n    columns: rest  # {what}\n"
    if dates:
        text += f"    date_columns: {listed(dates)}  # the time, the weekday and the season\n"
    text += exclusions(table)
    unused = [*table.left_out, *([] if table.group is None else [table.group])]
    streams = {"features": {"columns": "rest", "exclude": unused, "date_columns": dates}}
    if categories and apart:
        streams["categories"] = {"columns": categories}
        text += f"  categories:  # each becomes one-hot\n    columns: {listed(categories)}\n"
    return Inputs(streams, text)


def exclusions(table: TableSurvey) -> str:
    """The lines of a stream's `exclude`, with the reasons."""
    lines = "".join(f"      - {scalar(n)}  # {why}\n" for n, why in table.left_out.items())
    return lines and "    exclude:\n" + lines


def file_lines(table: TableSurvey) -> str:
    """The first lines of `reader`: the file, how it is written, and the holdout."""
    path, keys = table.request.data, dict(table.keys)
    if keys.get("format") == "csv" and Csv.claims(str(path)):
        del keys["format"]
    return reader_keys(keys) + data_sets({"train": path}, table.request.experiment)


def new_file(table: TableSurvey) -> str:
    """A name that stands for a later file of the same format."""
    path = table.request.data
    return "NEW" + ((typed_format(path, table.keys) and path.suffix) or ".csv")


def reading_of(table: TableSurvey, inputs: Inputs) -> Reading:
    path, wanted = table.request.data, targets_of(table)
    streams = {**inputs.streams, **{target.stream: target.keys for target in wanted}}
    dry = DryRead({"train": path}, streams=streams, **table.keys)
    found = dry.findings(*(target.stream for target in wanted))
    require_records(path, found.records, "rows")
    targets = [target.with_classes(found) for target in wanted]
    for target in targets:
        if target.classifies and len(target.classes) < 2:
            title = title_of(target.columns[0])
            raise ExpctlError(f"{title} never changes in the rows that can be read; {NAME_IT}")
    split = _split(table, targets, found.records)
    unplaced, doubted = _try_split(table, streams, split)
    text = file_lines(table)
    if split:
        text += "split:\n"
        text += "".join(f"  {key}: {scalar(v)}  # {_SPLITS[key]}\n" for key, v in split.items())
    first = found.first_fault
    if skipped := max(found.skipped, len(unplaced)):
        where = f", first on {first[0]}" if first else ""
        text += f"max_errors: {skipped}  # rows with no label or a fault{where}\n"
    text += "streams:  # the network's inputs\n" + inputs.text
    text += "".join(f"  {target.declaration}\n" for target in targets)
    notes = [
        *_class_notes(table, targets),
        *file_notes(table, found),
        *_split_notes(table),
        *(doubt for doubt in doubted if not (first and f", {first[0]}: " in doubt)),
    ]
    return Reading(text, notes, targets, found.records)


def _split(table: TableSurvey, targets: Sequence[Target], rows: int) -> dict[str, Any]:
    """Classes are stratified unless most have a single row."""
    strata = [target.stream for target in targets if 0 < len(target.classes) <= rows / 2]
    stratify = strata[0] if strata and table.time is None else None
    split = {"stratify": stratify, "group": table.group, "time": table.time}
    return {key: value for key, value in split.items() if value is not None}


def _try_split(
    table: TableSurvey, streams: Mapping[str, Any], split: Mapping[str, Any]
) -> tuple[Sequence[str], list[str]]:
    """What is wrong with each row that has no group or time, and what the run will warn of."""
    if not split:
        return (), []
    holdout = {"validation": HOLDOUT, "test": HOLDOUT}
    files = {"train": table.request.data}
    try:
        dry = DryRead(files, streams=streams, holdout=holdout, split=split, **table.keys)
        division = dry.division()
    except Refusal as refusal:
        way_out = "; or split by chance, with --time false" * (table.time is not None)
        raise ExpctlError(f"{refusal.problems[0].message}{way_out}") from refusal
    return division.facts.skipped, [f"In the split, {p.message}." for p in doubts(division)]


def _class_notes(table: TableSurvey, targets: Sequence[Target]) -> Iterator[str]:
    for target in targets:
        whose = f" of {title_of(target.columns[0])}" * (len(table.labels) > 1)
        if target.classes:
            yield f"The classes{whose} are {list_of(target.classes)}."


def file_notes(table: TableSurvey, found: Findings) -> Iterator[str]:
    if isinstance(table.labels[0].key, int):
        yield "The file has no header: its first row is data, and its columns count from 0."
    if isinstance(placeholders := table.keys.get("missing_values"), list | tuple):
        yield f"Among numbers, these count as empty cells: {list_of([*map(str, placeholders)])}"
    if first := found.first_fault:
        where = f"first on {first[0]}"
        yield f"Rows skipped for no label or a fault: {found.skipped:,}, {where}."


def _split_notes(table: TableSurvey) -> Iterator[str]:
    if table.group is not None:
        yield f"Rows with one {title_of(table.group)} stay in one data set."
    if table.time is not None:
        order = "the file's order" if table.time is True else title_of(table.time)
        other = "; --time false draws them by chance" * (table.request.time is None)
        yield f"The test rows are the latest, by {order}{other}."
    elif table.dates and table.request.time is None:
        yield "The test rows are drawn by chance; to test on the latest, give --time COLUMN."
