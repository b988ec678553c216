"""Splits of files as people save them."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from expctl.core.errors import ExpctlError, Refusal
from expctl.data.dates import read_dates
from expctl.data.parsing import cache
from expctl.data.splits import divider
from tests.data.helpers import source, values, write

X = {"x": {}}
XY = {"x": {}, "y": {"categorical": True}}


def table(name="d.csv", separator=",", **columns):
    columns = {"x": range(len(next(iter(columns.values())))), **columns}
    rows = [columns, *zip(*columns.values(), strict=True)]
    cells = [[f'"{c}"' if separator in str(c) else str(c) for c in row] for row in rows]
    return write(name, "".join(separator.join(row) + "\n" for row in cells))


def opened(reader, name, streams=("x",)):
    return reader.open(name, reader.describe(name, streams))


def parts(file, split, holdout=None, streams=X, **keys):
    reader = source(file, streams, holdout=holdout or {"test": 0.25}, split=split, **keys)
    found = {name: values(opened(reader, name))["x"] for name in reader.data_sets}
    return {name: [int(np.ravel(x)[0]) for x in xs] for name, xs in found.items()}


def warnings(file, split, holdout, streams=X, **keys):
    reader = source(file, streams, holdout=holdout, split=split, **keys)
    return "\n".join(found.message for found in reader.check_split("train", reader.declared()))


def test_every_format_gives_the_same_split():
    count = 60
    y, who, when = np.arange(count) % 3, np.arange(count) // 4, np.arange(count)[::-1] + 1.7e9
    columns = {"x": np.arange(count), "y": y, "who": who, "when": when}
    pq.write_table(pa.table(columns), "d.parquet")
    np.savez("d.npz", **columns)
    rows = zip(*columns.values(), strict=True)
    write("d.ctf", "".join(f"|x {x} |y {c}:1 |who {w} |when {t}\n" for x, c, w, t in rows))
    one_hot = {"x": {"shape": 1}, "y": {"shape": 3, "sparse": True}}
    files = {table(**columns): XY, "d.parquet": XY, "d.npz": XY, "d.ctf": one_hot}
    for split in ({"stratify": "y"}, {"stratify": "y", "group": "who"}, {"time": "when"}):
        first, *others = (parts(file, split, streams=streams) for file, streams in files.items())
        assert all(other == first for other in others), split
        assert len(set(np.bincount(y[first["test"]]))) == 1 or "group" in split
    assert first["test"] == list(range(15))


def test_a_large_file_is_split_from_the_cache_as_a_small_one_is(monkeypatch):
    file = table(who=[f"p{n % 17}" for n in range(90)], y=[n % 2 for n in range(90)])
    split = {"group": "who", "stratify": "y"}
    small = parts(file, split)
    monkeypatch.setattr(cache, "SMALL", 0)
    cache.clear()
    divider._recent.clear()
    assert parts(file, split) == small


def test_groups_and_named_sets_are_no_part_of_rest():
    file = table(Who=["a", "A ", "b", "c"], part=["Train", "train", "val", "TEST"], t=[1, 2, 3, 4])
    split = {"group": "who", "column": "part", "time": "t"}
    reader = source(file, {"f": {"columns": "rest"}}, holdout={"other": 0.5}, split=split)
    assert reader.data_sets == ("train", "validation", "test")
    train = opened(reader, "train", ["f"])
    assert values(train)["f"] == [[0, 1], [1, 2]] and train.groups().tolist() == [0, 0]


def test_a_column_can_name_the_folds():
    file = table(f=[10, 2, 1, 2, 10, 1])
    tests = [parts(file, {"column": "f", "folds": 3, "fold": n})["test"] for n in range(3)]
    assert tests == [[2, 5], [1, 3], [0, 4]]


def test_folds_take_the_place_of_a_file_for_test():
    files = {"train": table(y=range(10)), "test": "absent.csv"}
    assert len(parts(files, {"folds": 5, "fold": 1})["test"]) == 2


def test_a_sequence_has_one_group_and_lasts_to_its_last_row():
    file = table(key=list("aabbccdd"), who=["p", "", "q", "q", *"pprr"], t=[1, 2, 3, 8, 4, 5, 7, 9])
    keys = {"streams": {"x": {"sequence": True}}, "key_column": "key"}
    assert parts(file, {"group": "who"}, {"test": 0.5}, **keys)["test"] in ([0, 4], [2, 6])
    assert parts(file, {"time": "t"}, **keys) == {"train": [0, 4], "test": [6]}
    assert "1 records are left out" in warnings(file, {"time": "t"}, {"test": 0.25}, **keys)
    with pytest.raises(Refusal, match="line 2: t changes within one sequence"):
        parts(file, {"group": "t"}, **keys)


def test_identity_is_of_the_records_and_not_of_the_streams():
    file = table(y=list("abababab"))

    def identity(name, streams, **split):
        reader = source(file, XY, holdout={"test": 0.5}, split=split)
        return opened(reader, name, streams).identity()

    assert identity("test", ["x"]) == identity("test", ["x", "y"], seed=1)
    assert (
        len({identity("test", ["x"]), identity("train", ["x"]), identity("test", ["x"], seed=2)})
        == 3
    )


SPELLINGS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%-d.%-m.%Y", "%-m/%-d/%y"),
    *("%d-%b-%y", "%B %-d, %Y", "%A, %d %B %Y", "%Y年%-m月%-d日", "%G-W%V-%u", "%s"),
    *("%Y-%m-%dT%H:%M:%S.%fZ", "%d/%m/%Y %H:%M", "%-m/%-d/%Y %-I:%M:%S %p", "%c"),
    "%a, %d %b %Y %H:%M:%S +0100",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_are_put_in_order_however_they_are_spelled(spelling):
    steps = np.random.default_rng(0).permutation(40)
    step = timedelta(hours=5) if ":" in spelling or spelling == "%c" else timedelta(days=19)
    dates = [(datetime(1999, 12, 25) + int(n) * step).strftime(spelling) for n in steps]
    found = parts(table(separator=";", t=dates), {"time": "t"}, {"validation": 0.25, "test": 0.25})
    assert sorted(steps[found["validation"]]) == list(range(20, 30))
    assert sorted(steps[found["test"]]) == list(range(30, 40))


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2021-03-04 12:05 am", "2021-03-04T00:05"),
        ("4th of March 2021 at 12:05 PM", "2021-03-04T12:05"),
        ("2021-03-04T01:00:00,5-05:30", "2021-03-04T06:30:00.5"),
        ("4. März 2021", "2021-03-04"),
        ("04.03.2021", "2021-03-04"),
        ("Sept 2021", "2021-09-01"),
        ("2021-03", "2021-03-01"),
        ("Q3 2021", "2021-07-01"),
        ("2021Q2", "2021-04-01"),
        ("2021-02-30", "NaT"),
        ("2021-02-03 25:00", "NaT"),
        ("12:30", "NaT"),
        ("soon", "NaT"),
    ],
)
def test_a_date_is_the_moment_that_it_says(cell, moment):
    expected = np.datetime64(moment, "us")
    found = read_dates(pa.array([cell]))[0, 0]
    assert np.isnan(found) if np.isnat(expected) else found == expected.astype(np.int64)


def test_parquet_has_its_own_types_of_time():
    for kind in (pa.date32(), pa.timestamp("ns"), pa.timestamp("s", "UTC"), pa.duration("s")):
        times = pa.array([3, 9, 1, 2], pa.int32() if kind == pa.date32() else pa.int64())
        times = times if kind != pa.timestamp("ns") else pa.array([3000, 9000, 1000, 2001])
        pq.write_table(pa.table({"x": range(4), "t": times.cast(kind)}), "d.parquet")
        assert parts("d.parquet", {"time": "t"})["test"] == [1], kind


def test_two_readings_that_agree_in_order_need_no_choice():
    months = [f"01/{month:02}/2020" for month in (3, 12, 1, 2)]
    assert parts(table(t=months), {"time": "t"})["test"] == [1]
    days = ["30/12/19", "31/12/19", "01/01/20", "02/01/20"]
    assert parts(table(t=days), {"time": "t"})["test"] == [3]


@pytest.mark.parametrize(
    ("split", "cells", "message"),
    [
        ("time", ["01/01/2020", "01/02/2020", "02/01/2020"], "line 3: '01/02/2020' is ambiguous"),
        (
            "time",
            ["13/01/2020", "01/01/2020", "01/13/2020"],
            "'01/13/2020' is a date with the month",
        ),
        ("time", ["1-Jan-65", "1-Jan-75", "1-Jan-85"], "century of '1-Jan-65' is ambiguous"),
        ("time", ["11.2019", "12.2019", "01.2020"], "ambiguous.* or a number"),
        ("time", ["2020-01-01", "later", "2020-01-03"], "line 3: c is 'later', which is no date"),
        ("time", [5, 5, 5], "only 1 different time"),
        ("group", ["a", "", "b"], "line 3: c has no value"),
        ("stratify", [n / 7 for n in range(30)], "30 different values in 30 records"),
        ("column", ["train", "tarin", "test"], "'tarin' there; did you mean train"),
        ("column", [0, 1, 2], "give their number in reader.split.folds"),
    ],
)
def test_a_column_that_cannot_split_is_refused_by_name(split, cells, message):
    with pytest.raises(Refusal, match=f"reader.split.{split}: .*{message}"):
        warnings(table(c=cells), {split: "c"}, {"test": 0.3})


def test_a_named_split_must_keep_the_promises_of_the_other_keys():
    file = table(part=["train", "test", "train"], who=list("aab"))
    with pytest.raises(Refusal, match="puts the group 'a'"):
        warnings(file, {"column": "part", "group": "who"}, {})
    with pytest.raises(Refusal, match="not earlier than all of test"):
        warnings(file, {"column": "part", "time": True}, {})
    with pytest.raises(Refusal, match="names test too"):
        warnings({"train": file, "test": file}, {"column": "part"}, {})
    with pytest.raises(ExpctlError, match=r"no column 'whom'.*did you mean who"):
        warnings(file, {"group": "whom"}, {})


def test_records_without_a_time_are_skipped_as_malformed_ones_are():
    file, keys = table(t=[4, "", 1, 2, 3]), {"max_errors": 1}
    assert parts(file, {"time": "t"}, **keys) == {"train": [2, 3, 4], "test": [0]}
    assert "line 3: t has no value" in warnings(file, {"time": "t"}, {"test": 0.25}, **keys)


def test_a_missing_array_is_named_with_the_key_that_wants_it():
    np.savez("d.npz", x=np.arange(4))
    with pytest.raises(ExpctlError, match=r"no array 'who' for reader\.split\.group"):
        warnings("d.npz", {"group": "who"}, {"test": 0.5})


def test_a_key_without_effect_is_named():
    file = table(y=list("abab"))
    assert "draws nothing" in warnings(file, {"time": True, "seed": 2}, {"test": 0.5})
    assert "nothing is held out" in warnings(file, {"stratify": "y"}, {})


def test_a_rare_class_and_a_large_group_are_named():
    file = table(y=["lynx", *["cat"] * 36, *["owl"] * 3], who=[*["big"] * 25, *range(15)])
    found = warnings(file, {"stratify": "y"}, {"test": 0.25})
    assert found == "the class 'lynx' has only 1 record, and none is in test"
    assert "'owl' has only 3" in warnings(file, {"stratify": "y", "folds": 5, "fold": 0}, {})
    assert "'big' has 25 of the 40" in warnings(file, {"group": "who"}, {"test": 0.25})


@pytest.mark.parametrize(
    "split",
    [{"gap": 1}, {"fold": 0}, {"folds": 2, "fold": 2}, {"time": True, "stratify": "y"}],
)
def test_keys_that_could_do_nothing_are_refused(split):
    with pytest.raises(ValidationError):
        source("d.csv", X, split=split)
