"""What `init` chooses for a table: the split, the targets, the metrics and the format."""

import json
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from expctl.config.yaml_files import read_yaml
from expctl.data.options import ReaderOptions
from expctl.data.source import Source
from tests.starters.samples import houses, sound_start, table

DAYS = [date(2021, 1, 1) + timedelta(int(n)) for n in np.random.default_rng(0).permutation(60)]


def dated(spell, name="day", days=DAYS):
    rows = (f"{spell(day)},{n % 7},{'ab'[n % 2]}" for n, day in enumerate(days))
    return table(rows, f"{name},x,kind")


def held_out_rows():
    """The test rows of t.csv, by the reader of t.yaml."""
    keys = read_yaml("t.yaml")["reader"] | {"files": {"train": "t.csv"}}
    source = Source(ReaderOptions(**keys), "float")
    data = source.open("test", source.describe("test", keys["streams"]))
    return pyarrow.csv.read_csv("t.csv").take(data.numbers(np.arange(len(data)))).to_pylist()


def test_classes_are_stratified(cli):
    sound_start(cli, table(f"{n % 7},{n % 3},{'ab'[n < 20]}" for n in range(200)))
    assert Counter(row["kind"] for row in held_out_rows()) == {"a": 27, "b": 3}


def test_dated_rows_are_tested_on_the_latest(cli):
    out, _ = sound_start(cli, dated(str))
    assert "from 2 columns" in out and "latest, by day" in out
    assert sorted(row["day"] for row in held_out_rows()) == sorted(DAYS)[-9:]


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("day", "%d.%m.%Y"), ("when", "%m/%d/%Y"), ("at", "%d %b %Y 10:30"), ("date", "%Y%m%d")],
)
def test_dates_in_any_spelling(cli, name, spelling):
    _, reader = sound_start(cli, dated(lambda day: day.strftime(spelling), name))
    assert reader["split"] == {"time": name}
    assert reader["streams"]["features"]["date_columns"] == [name]


@pytest.mark.parametrize(
    ("name", "arguments", "split"),
    [
        ("date_of_birth", [], {"stratify": "labels"}),
        ("date_of_birth", ["--time", "DATE_OF_BIRTH"], {"time": "date_of_birth"}),
        ("day", ["--time", "false"], {"stratify": "labels"}),
        ("day", ["--time", "true"], {"time": True}),
        ("day", ["--group", "x"], {"stratify": "labels", "group": "x"}),
    ],
)
def test_what_orders_the_rows(cli, name, arguments, split):
    assert sound_start(cli, dated(str, name), *arguments)[1]["split"] == split


@pytest.mark.parametrize(("name", "is_date"), [("Sale date", True), ("candidate_votes", False)])
def test_dates_that_a_spreadsheet_left_as_numbers(cli, name, is_date):
    _, reader = sound_start(cli, dated(openpyxl.utils.datetime.to_excel, name))
    assert ("time" in reader["split"]) == is_date


def test_codes_are_no_dates(cli):
    _, reader = sound_start(cli, dated(lambda day: f"{4000 + day.day % 12}-{day.month}", "part"))
    assert "time" not in reader["split"] and "date_columns" not in reader["streams"]["features"]


def test_a_row_with_no_date_is_skipped(cli):
    out, reader = sound_start(cli, dated(lambda day: "" if day == DAYS[3] else day))
    assert reader["max_errors"] == 1 and "line 5: day has no value" in out


def test_an_order_that_is_in_doubt_is_refused(cli):
    dated(lambda day: f"{day.day % 12 + 1}/{day.day % 5 + 1}/2021")
    assert "is ambiguous" in cli("init", "t.csv", status=2).err
    assert "its days from its months" in sound_start(cli, "t.csv", "--time", "false")[0]


@pytest.mark.parametrize(("days", "time"), [(sorted(DAYS), True), (DAYS, None)])
def test_a_date_in_three_columns(cli, days, time):
    _, reader = sound_start(cli, dated(lambda d: f"{d:%Y,%m,%d}", "Year,Month,Day", days))
    assert reader["split"].get("time") is time


def test_a_group_is_in_one_data_set_and_is_no_feature(cli):
    rows = (f"p{n // 4},{n % 7},{'ab'[n % 2]}" for n in range(80))
    out, _ = sound_start(cli, table(rows, "patient,x,kind"), "--group", "patient")
    assert "from 1 column" in out
    assert list(Counter(row["patient"] for row in held_out_rows()).values()) == [4, 4, 4]


@pytest.mark.parametrize(
    ("labels", "metrics", "objective"),
    [
        ("ab", ["ce", "err", "auc", "f1"], "err"),
        ("aaaaaaaaab", ["ce", "err", "auc", "f1", "average_precision"], "ce"),
        ("abbbbbbbbb", ["ce", "err", "auc", "f1", "balanced_accuracy"], "ce"),
        ("abc", ["ce", "err", "f1"], "err"),
        ([0.5, 1.5, 4], ["mae", "rmse", "r2"], "mae"),
    ],
)
def test_the_metrics_suit_the_task(cli, labels, metrics, objective):
    sound_start(cli, table(f"{n % 7},{n % 11},{labels[n % len(labels)]}" for n in range(100)))
    written = read_yaml("t.yaml")
    assert written["network"]["metrics"] == metrics
    assert written["objective"] == f"validation.{objective}"


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "chance"), [([], 0.1), (["--class-weights"], 0.5)])
def test_only_class_weights_skew_the_probabilities(cli, flags, chance):
    """The features say nothing about the class."""
    rows = (f"{n // 10 % 3},{n // 10 % 2},{'ab'[n % 10 == 0]}" for n in range(1200))
    cli("init", table(rows), *flags)
    cli("t.yaml", "run_dir=out", "sgd.max_epochs=4", "write.format.type=real")
    found = pyarrow.csv.read_csv("out/write.csv")["prediction.b"].to_numpy()
    assert found.mean() == pytest.approx(chance, rel=0.25)


def test_several_numbers(cli):
    out, reader = sound_start(cli, houses(), "-l", "price", "-l", "area")
    assert "Predicts price and area, each a number, from 2 columns" in out
    assert reader["streams"]["target"] == {"columns": ["price", "area"]}


@pytest.mark.slow
def test_labels_of_several_kinds(cli):
    out = cli("init", houses(), "-l", "kind", "-l", "price", "-l", "place").out
    assert "from 1 column of 199 rows" in out
    cli("houses.yaml", "run_dir=out", "sgd.max_epochs=15")
    written = pyarrow.csv.read_csv("out/write.csv").to_pydict()
    assert set(written["prediction"]) == {"cheap", "dear"}
    assert set(written["prediction_place"]) <= {"sea", "town"}
    test = json.loads(Path("out/results.json").read_text())["results"][1]
    for node in ("err", "mae_price"):
        assert test["metrics"][node] < test["baseline"][node] / 2


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_tables_with_types(cli, name):
    rows = [
        {"day": day, "x": n % 7, "site": "uv"[n % 3 > 0], "more": [n], "kind": n % 2 > 0}
        for n, day in enumerate(DAYS)
    ]
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), "t.parquet")
    Path("t.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    out, reader = sound_start(cli, name)
    assert "kind, one of 2 classes, from 3 columns of 60 rows" in out
    assert "more is left out: it holds lists" in out
    assert reader["split"] == {"time": "day"}
    assert reader["streams"]["categories"] == {"columns": ["site"]}


def test_many_columns_of_text_are_listed_on_several_lines(cli):
    names = [f"question {n}, as asked" for n in range(30)]
    head = ",".join(f'"{name}"' for name in [*names, "x", "kind"])
    _, reader = sound_start(
        cli, table((f"{'uv'[n % 2]}," * 30 + f"{n % 7},{n % 3}" for n in range(40)), head)
    )
    assert reader["streams"]["categories"]["columns"] == names
    assert max(map(len, Path("t.yaml").read_text().splitlines())) <= 110


def test_a_sheet_of_a_workbook(cli):
    book = openpyxl.Workbook()
    for sheet, label in ((book.active, "kind"), (book.create_sheet("2021"), "sort")):
        sheet.append(["day", "x", label])
        for n, day in enumerate(DAYS):
            sheet.append([day, n % 7, "ab"[n % 2]])
    book.save("t.xlsx")
    assert "reader.sheet" in cli("init", "t.xlsx", status=2).err
    out, reader = sound_start(cli, "t.xlsx", "reader.sheet=2021")
    assert "sort, one of 2 classes, from 2 columns of 60 rows" in out
    assert reader["split"] == {"time": "day"}
