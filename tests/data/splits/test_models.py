"""A model remembers any kind of split, and a score tells what its data has in common with it."""

from pathlib import Path

import numpy as np
import pytest

from expctl.core.errors import Refusal
from expctl.data.splits.description import describe_split
from tests.data.helpers import source, write

STREAMS = {"x": {}, "y": {"categorical": True}}
ROLES = {"x": "input", "y": "target"}
SPLITS = [
    {},
    {"stratify": "y"},
    {"group": "who"},
    {"group": "who", "stratify": "y", "seed": 4},
    {"time": "t", "gap": 2},
    {"time": True},
    {"time": "t", "group": "who"},
    {"column": "part"},
    {"folds": 4, "fold": 0},
    {"folds": 4, "fold": 1},
    {"folds": 4, "fold": 1, "time": "t"},
    {"folds": 4, "fold": 3, "time": "t"},
]


@pytest.fixture(autouse=True)
def _table():
    rows = (
        f"{n},{'ab'[n % 3 == 0]},g{n // 4},{-n},{('test', 'train')[n % 5 > 0]}\n" for n in range(60)
    )
    write("d.csv", "x,y,who,t,part\n" + "".join(rows))


def reader(split, files="d.csv", holdout=None, trained=(), streams=STREAMS, **keys):
    holdout = {"test": 0.25} if holdout is None else holdout
    return source(files, streams, holdout=holdout, split=split, **keys).for_model(ROLES, trained)


def training(data):
    streams = data.describe("train", STREAMS)
    opened = data.open("train", streams)
    return data.training_on("train", streams, opened), opened


def test_a_test_is_refused_exactly_when_it_holds_a_training_record():
    for then in SPLITS:
        trained, seen = training(reader(then))
        for now in SPLITS:
            data = reader(now, trained=[trained])
            leaks = set(data.open("test", seen.streams).records) & set(seen.records)
            assert not (then == now and leaks)
            if leaks:
                with pytest.raises(Refusal, match=f"trained on {len(leaks)} of"):
                    data.check_unseen("test", seen.streams, ["x"])
            else:
                data.check_unseen("test", seen.streams, ["x"])


def test_a_stream_that_now_means_another_column_loses_the_split():
    trained, seen = training(reader({"stratify": "y"}))
    moved = STREAMS | {"y": {"categorical": True, "columns": "part"}}
    with pytest.raises(Refusal, match="its split is lost"):
        reader({"stratify": "y"}, trained=[trained], streams=moved).check_unseen(
            "test", seen.streams, ["x"]
        )


def described(*arguments, **keys):
    trained, seen = training(reader(*arguments, **keys))
    data = reader(*arguments, trained=[trained], **keys)
    return lambda: describe_split(data, "test", data.open("test", seen.streams), [trained])


def test_sizes_and_classes_are_those_of_the_file():
    assert described({"stratify": "y"})() == {
        "options": {"seed": 1, "stratify": "y"},
        "sets": {
            "train": {"records": 45, "classes": {"a": 30, "b": 15}},
            "test": {"records": 15, "classes": {"a": 10, "b": 5}},
        },
        "duplicates": 0,
    }


def test_copies_are_counted_within_a_file():
    write("d.csv", "x,y\n1,a\n2,b\n3,a\n0,b\n1,a\n1,a\n2,a\n-0,b\n")
    assert described({"time": True}, holdout={"test": 0.5})()["duplicates"] == 3


def test_a_copy_of_the_training_file_holds_only_duplicates():
    write("copy.csv", Path("d.csv").read_text())
    assert described({}, {"train": "d.csv", "test": "copy.csv"}, {})()["duplicates"] == 60


def test_copies_and_groups_are_counted_across_files(caplog):
    write("new.tsv", "y\tWHO\tx\nb\tnew\t3.0\na\tG1\t3\na\tg1\t100\na\tg2\t7\n")
    describe = described({"group": "who"}, {"train": "d.csv", "test": "new.tsv"}, {})
    found = describe()
    assert (found["duplicates"], found["shared_groups"]) == (2, 2)
    assert "2 of the 4 records of test are equal to one of train" in caplog.text
    Path("d.csv").unlink()
    assert describe()["sets"] == {"test": {"records": 4, "classes": {"a": 3, "b": 1}}}


def test_wide_records_that_differ_in_one_value_are_no_copies():
    np.savez("a.npz", x=np.eye(100, dtype=np.uint8)[:60], y=np.zeros(60))
    np.savez("b.npz", x=np.eye(100)[53:], y=np.zeros(47))
    assert described({}, {"train": "a.npz", "test": "b.npz"}, {})()["duplicates"] == 7


def test_sequences_are_equal_only_in_the_same_order():
    write("a.ctf", "0 |x 1:1 |y 1\n0 |x 2:1\n1 |x 3:1 |y 0\n")
    write("b.ctf", "0 |x 2:1 |y 1\n0 |x 1:1\n1 |x 1:1 |y 1\n1 |x 2:1\n2 |x 1:1 |y 1\n")
    streams = {"x": {"shape": 4, "sparse": True, "sequence": True}, "y": {"shape": 1}}
    describe = described({}, {"train": "a.ctf", "test": "b.ctf"}, {}, streams=streams)
    assert describe()["duplicates"] == 1
