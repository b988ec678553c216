import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from expctl.core.errors import ExpctlError, Refusal
from expctl.data.trained_reader import TrainedReader
from tests.data.helpers import names, opened, read, source, values, write

STREAMS = {"x": {"columns": ["v"]}, "y": {"columns": ["v"], "part": "future"}}
SETS = ("train", "validation", "test")


def table(header, rows, name="d.csv"):
    return write(name, "\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def shops(count=40, shuffled=True):
    """The value is 100 times the shop, plus the day."""
    rows = [(f"s{shop}", day, 100 * shop + day) for shop in range(3) for day in range(count)]
    order = np.random.default_rng(0).permutation(len(rows)) if shuffled else range(len(rows))
    return table("shop,day,v", [rows[at] for at in order])


def joined(found):
    """[windows, length + horizon]"""
    return np.hstack([np.array(found["x"])[..., 0], found["y"]]).astype(int)


@pytest.mark.parametrize(("length", "horizon", "stride"), [(1, 1, 1), (4, 3, 2), (9, 1, 5)])
def test_windows_are_numpys(length, horizon, stride):
    window = {"length": length, "horizon": horizon, "stride": stride}
    data = opened(table("v", [[n] for n in range(20)]), STREAMS, window=window)
    expected = sliding_window_view(np.arange(20), length + horizon)[::stride]
    assert joined(values(data)).tolist() == expected.tolist()
    assert (data.streams["x"].axis, data.streams["x"].shape) == ("steps", (1,))
    assert (data.streams["y"].axis, data.streams["y"].shape) == (None, (horizon,))
    assert data.lengths("x").tolist() == [length] * len(expected)


def test_rows_are_put_in_order_of_time_within_each_series():
    keys = {"window": {"length": 3, "series": "shop"}, "split": {"time": "day"}}
    streams = {**STREAMS, "others": {"columns": "rest"}}
    found = read(shops(6), streams, **keys)
    expected = [[100 * shop + day + n for n in range(4)] for shop in range(3) for day in range(3)]
    assert sorted(joined(found).tolist()) == expected
    assert np.array_equal(found["others"], np.array(found["x"]) % 100)


@pytest.mark.parametrize("split", [{"time": "day"}, {"time": "day", "gap": 6}, {}])
@pytest.mark.parametrize("horizon", [1, 4])
def test_no_row_of_a_training_window_is_a_later_target(split, horizon):
    keys = {
        "window": {"length": 5, "horizon": horizon, "series": "shop"},
        "holdout": {"validation": 0.2, "test": 0.2},
        "split": split,
    }
    path = shops(shuffled=bool(split))
    train, validation, test = (joined(read(path, STREAMS, name, **keys)) % 100 for name in SETS)
    apart = 1 + split.get("gap", 0) // 3
    assert train.max() + apart == validation[:, 5:].min()
    assert validation.max() + apart == test[:, 5:].min()
    assert (train.min(), test.max()) == (0, 39)
    assert len(test) == pytest.approx(0.2 * 3 * (36 - horizon), abs=2)


def test_statistics_count_each_training_row_once_and_no_other():
    rows = [(n, "" if n == 1 else n * n, "late" if n > 8 else "early") for n in range(12)]
    streams = {"x": {"columns": ["u", "word"]}, "y": STREAMS["y"]}
    keys = {"window": {"length": 2}, "holdout": {"test": 0.3}}
    data = opened(table("v,u,word", rows), streams, **keys)
    assert len(data) == 7 and data.streams["x"].shape == (2,)
    assert values(data)["x"][0] == [[0, 1], [np.mean([n * n for n in range(9) if n != 1]), 1]]


def test_groups_and_folds():
    keys = {"window": {"length": 2, "series": "shop"}}
    by_shop = {"holdout": {"test": 0.33}, "split": {"group": "shop"}, **keys}
    train, test = (opened(shops(9, False), STREAMS, name, **by_shop) for name in ("train", "test"))
    assert [len(set(joined(values(d)).ravel() // 100)) for d in (train, test)] == [2, 1]
    assert (len(train), len(test), len(set(train.groups()))) == (14, 7, 2)
    for fold in range(3):
        split = {"time": "day", "folds": 3, "fold": fold}
        train, test = (joined(read(shops(), STREAMS, n, split=split, **keys)) for n in SETS[::2])
        assert (train % 100).max() + 1 == (test[:, 2] % 100).min()


def test_intervals_resample_runs_of_windows():
    path = table("v", [[n] for n in range(33)])
    for horizon, run in ((1, 3), (6, 6)):
        data = opened(path, STREAMS, window={"length": 1, "horizon": horizon})
        assert data.groups().tolist() == [n // run for n in range(33 - horizon)]


def test_a_column_names_the_data_set_of_each_target():
    sets = ["train"] * 5 + ["test"] * 3 + ["train"] * 4
    keys = {"window": {"length": 1, "horizon": 2}, "split": {"column": "set"}}
    path = table("v,set", enumerate(sets))
    train, test = (joined(read(path, STREAMS, name, **keys))[:, 0].tolist() for name in SETS[::2])
    assert (train, test) == ([0, 1, 2, 8, 9], [4, 5])


def test_a_window_is_left_out_for_an_empty_target_or_a_malformed_row(caplog):
    path = table("n,v", enumerate([0, 1, 2, "NA", 4, 5, "oops", 7, 8, 9]))
    streams = {**STREAMS, "x": {"columns": ["v"], "missing": "zero"}}
    found = joined(read(path, streams, window={"length": 2}, max_errors=1))
    assert found.tolist() == [[0, 1, 2], [2, 0, 4], [0, 4, 5], [7, 8, 9]]
    assert "line 5: y has no value; the 1 windows" in caplog.text


def test_futures_of_labels_and_of_several_columns():
    path = table("v,sky", enumerate(["sun", "rain", "sun", "sun"]))
    sky = {"sky": {"categorical": True, "part": "future"}}
    assert names(opened(path, sky, window={"length": 2}), "sky") == ["sun", "sun"]
    for sparse in (False, True):
        streams = {
            "y": {"columns": ["v", "sky"], "part": "future", "shape": [2, 3], "sparse": sparse}
        }
        found = read(path, streams, window={"length": 1, "horizon": 2})["y"]
        assert found == [[[1, 1, 0], [2, 0, 1]], [[2, 0, 1], [3, 0, 1]]]


def test_the_model_forecasts_from_the_last_rows_of_new_data():
    keys = {"window": {"length": 2, "horizon": 3, "series": 0}, "split": {"time": 1}}
    streams = {"x": opened(shops(), STREAMS, holdout={"test": 0.2}, **keys).streams["x"]}
    for base in (0, 50):
        rows = [(base + 3, 3, "a"), (base + 1, 1, "a"), (7, 1, "b"), (base + 2, 2, "a")]
        rows = rows[::-1] if base else rows
        records = [dict(zip(["v", "day", "shop"], row, strict=True)) for row in rows]
        for given in (records, table("v,day,shop", rows, f"{base}.csv")):
            data = TrainedReader(streams, {}, "double", given).records()
            assert (np.squeeze(values(data)["x"]) - base).tolist() == [[1, 2], [2, 3]]
            assert data.table_rows()[0].dense().tolist() == ([1, 4] if base else [4, 1])
            assert data.cells(["day"])["day"].dense().tolist() == ["2", "3"]


def test_a_model_keeps_its_horizon():
    streams = opened(shops(), STREAMS, window={"length": 2, "horizon": 4}).streams
    with pytest.raises(ExpctlError, match=r"takes y with reader\.window\.horizon 4"):
        source("d.csv", STREAMS, window={"length": 2, "horizon": 2}).open("train", streams)


@pytest.mark.parametrize(
    ("streams", "keys", "message"),
    [
        (STREAMS, {}, "y.part: does nothing without reader.window"),
        ({"v": {}}, {"window": {"length": 2, "horizon": 2}}, "does nothing without a stream"),
        (STREAMS, {"window": {"length": 2}, "split": {"stratify": "shop"}}, "overlapping windows"),
        ({"shop": {"tokenizer": "char"}}, {"window": {"length": 2}}, "steps are its rows"),
    ],
)
def test_keys_that_cannot_hold(streams, keys, message):
    with pytest.raises(Refusal, match=message):
        read(shops(), streams, **keys)


def test_series_that_are_too_short_or_absent():
    with pytest.raises(ExpctlError, match="takes 41 rows, and its longest series has 40"):
        read(shops(), STREAMS, window={"length": 40, "series": "shop"})
    with pytest.raises(ExpctlError, match=r"no column 'shp' for reader\.window\.series"):
        read(shops(), STREAMS, window={"length": 4, "series": "shp"})


def test_rows_that_are_likely_of_another_series_are_warned_of(caplog):
    read(shops(5), STREAMS, window={"length": 2}, split={"time": "day"})
    assert "10 rows have the time of another in their series" in caplog.text
    path = table("shop,v", [("a", 1), ("a.", 2), ("a", 3)])
    assert joined(read(path, STREAMS, window={"length": 1, "series": "shop"})).tolist() == [[1, 3]]
    assert "1 short series, such as 'a.', give no window" in caplog.text
