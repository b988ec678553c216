from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from expctl.core.errors import ExpctlError, MalformedData
from expctl.core.streams import Stream
from expctl.data.labels import read_labels, sorted_labels
from expctl.data.options import ReaderOptions
from tests.data.helpers import names, opened, read, source, values, write

X = {"x": {"shape": [1]}}
SPLIT = {"validation": 0.1, "test": 0.2}


def numbered(count=100):
    return write("all.ctf", "".join(f"|x {n}\n" for n in range(count)))


def members(data_set, **keys):
    return [int(x) for (x,) in read("all.ctf", X, data_set, **keys)["x"]]


def test_holdout_parts_are_disjoint_and_in_file_order():
    numbered()
    parts = [members(name, holdout=SPLIT) for name in ("train", "validation", "test")]
    assert [len(part) for part in parts] == [70, 10, 20]
    assert all(part == sorted(part) for part in parts)
    assert sorted(n for part in parts for n in part) == list(range(100))


def test_the_test_part_follows_the_splits_seed_and_not_the_other_fractions():
    numbered()
    test = members("test", holdout=SPLIT)
    assert members("test", holdout={"dev": 0.3, "test": 0.2}) == test
    assert members("test", holdout=SPLIT, split={"seed": 2}) != test


def test_a_record_skipped_for_one_stream_does_not_move_the_others_between_parts():
    write("all.ctf", "".join(f"|x {n} |y {'bad' if n % 7 == 0 else 1}\n" for n in range(100)))
    both = read("all.ctf", X | {"y": {"shape": 1}}, "test", holdout=SPLIT, max_errors=15)
    assert [int(x) for (x,) in both["x"]] == [n for n in members("test", holdout=SPLIT) if n % 7]


def test_a_holdout_that_leaves_nothing_says_so():
    with pytest.raises(ExpctlError, match="leaves train none of the 2 records"):
        opened(numbered(2), X, holdout=SPLIT)


def test_fingerprint_follows_content_options_and_holdout_but_not_the_path():
    def fingerprint(path="all.ctf", streams=X, **keys):
        return opened(path, streams, **keys).fingerprint

    plain = fingerprint(numbered())
    assert fingerprint(write("moved/b.ctf", Path("all.ctf").read_text())) == plain
    assert fingerprint(max_errors=3) == plain
    others = [
        fingerprint(streams={"x": {"shape": [1, 1]}}),
        fingerprint(holdout=SPLIT),
        fingerprint(holdout=SPLIT, split={"seed": 2}),
        fingerprint(numbered(101)),
    ]
    assert len({plain, *others}) == 5


def test_declared_and_paths_open_no_file():
    streams = {"x": {"columns": "rest"}, "y": {"categorical": True, "label_mapping_file": "y.txt"}}
    reader = source({"train": "no.csv"}, streams, holdout={"test": 0.1})
    assert reader.data_sets == ("train", "test")
    assert reader.declared() == {"x": Stream(None), "y": Stream(None, sparse=True)}
    assert reader.problems("test", streams) == []
    assert reader.paths("test", streams) == {
        "reader.files.train": "no.csv",
        "reader.streams.y.label_mapping_file": "y.txt",
    }


@pytest.mark.parametrize(
    ("path", "stream", "keys", "key", "says"),
    [
        ("a.ctf", {"columns": [1]}, {}, "streams.x.columns", "does nothing for ctf"),
        ("a.csv", {"flip": True}, {}, "streams.x.flip", "it is for image"),
        ("a.npz", {}, {"decimal": ","}, "decimal", "does nothing for npz"),
        ("a.txt", {}, {}, "format", "does not tell the format"),
        ("a.csv", {"sequence": True}, {}, "streams.x.sequence", "key_column"),
        ("a.csv", {"exclude": ["id"]}, {}, "streams.x.exclude", "rest"),
        ("a.npz", {"label_mapping_file": "m"}, {}, "streams.x.label_mapping_file", "categorical"),
        ("a.data", {"columns": ["a"]}, {}, "streams.x.columns", "no header"),
        ("a.map", {"crop": "random"}, {}, "streams.x.crop", "side_ratio"),
        ("a.map", {"shape": [10]}, {}, "streams.x.shape", "height, width"),
        ("a.scp", {"categorical": True}, {}, "files.train", "mlf"),
        ("a.conll", {"next_of": "w"}, {}, "streams.x.next_of", "stream of words"),
    ],
)
def test_problems_are_found_in_the_config_alone(path, stream, keys, key, says):
    (problem,) = source(path, {"x": stream}, **keys).problems("train", ["x"])
    assert problem.key == f"reader.{key}"
    assert says in problem.message


def test_a_data_set_cannot_be_a_file_and_a_holdout_unless_one_is_null():
    files = {"train": "a.ctf", "test": "b.ctf"}
    (problem,) = source(files, X, holdout={"test": 0.1}).problems("test", X)
    assert problem.key == "reader.holdout.test"
    assert source(files, X, holdout={"test": None}).problems("test", X) == []


@pytest.mark.parametrize(
    "keys",
    [
        {"format": "xls"},
        {"holdout": {"a": 0.5, "b": 0.5}},
        {"files": {"train": ["a", "b"]}},
        {"streams": {"x": {"sequence": 3}}},
        {"streams": {"x": {"columns": [-1]}}},
        {"streams": {"x": {"shape": [1 << 20, 1 << 20]}}},
    ],
)
def test_a_bad_value_is_one_error(keys):
    with pytest.raises(ValidationError) as raised:
        ReaderOptions.model_validate(keys)
    assert raised.value.error_count() == 1


def test_home_in_a_path(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert len(opened(f"~/{numbered(3)}", X)) == 3


def test_streams_are_learned_from_train_where_it_holds_them():
    files = {"train": write("a.csv", "k\nb\na\nc\n"), "test": write("b.csv", "k,w\nc,2\n")}
    data = opened(files, {"k": {"categorical": True}, "w": {}}, "test")
    assert values(data) == {"k": [[0, 0, 1]], "w": [[2]]}


def test_each_file_may_have_its_own_format():
    np.savez("b.npz", x=[[4, 5]])
    files = {"train": write("a.ctf", "|x 1 2\n"), "test": "b.npz"}
    assert read(files, {"x": {}}, "test") == {"x": [[4, 5]]}


def test_an_imported_model_gives_the_shape_and_the_reader_the_rest():
    write("a.csv", "a,b,k\n1,2,1\n3,4,0\n")
    reader = source("a.csv", {"x": {"columns": "rest", "shape": 2}, "k": {"categorical": True}})
    data = reader.open("train", {"x": Stream((2, 1), axis="t"), "k": Stream((3,))})
    assert values(data) == {"x": [[[1], [2]], [[3], [4]]], "k": [[0, 1, 0], [1, 0, 0]]}
    assert replace(data.streams["x"], encoding={}) == Stream((2, 1))
    with pytest.raises(ExpctlError, match=r"has shape \[2\], but the model takes \[3\]"):
        reader.open("train", {"x": Stream((3,))})


def test_a_label_that_training_never_saw(caplog):
    files = {"train": write("a.csv", "k\ncat\ndog\n"), "test": write("b.csv", "k\ndog\nCat\ncat\n")}
    streams = {"k": {"categorical": True}}
    with pytest.raises(MalformedData, match=r"b.csv, line 3: .*'Cat'.*never saw.*did you mean cat"):
        opened(files, streams, "test")
    data = opened(files, streams, "test", max_errors=1)
    assert (names(data, "k"), data.keys(np.arange(2))) == (["dog", "cat"], ["0", "2"])
    assert "line 3" in caplog.text


@pytest.mark.parametrize("keys", [{}, {"categorical": True}])
def test_labels_that_only_look_different_are_one_and_likely_slips_are_pointed_out(keys, caplog):
    write("a.csv", "k\nred oak\n red\xa0oak\nｒｅｄ oak\nash\nAsh.\n")
    assert read("a.csv", {"k": keys})["k"] == np.eye(3)[[2, 2, 2, 1, 0]].tolist()
    assert "'Ash.' and 'ash' look alike" in caplog.text


def test_a_word_among_class_numbers_is_pointed_out(caplog):
    opened(write("a.csv", "k\n0\n1.0\n1\nnone\n"), {"k": {"categorical": True}})
    assert "'none' is a class, though all the others are numbers" in caplog.text


def test_labels_sort_as_numbers_only_if_all_are():
    assert sorted_labels(["10", "9", "-1.5"]) == ("-1.5", "9", "10")
    assert sorted_labels(["10", "9", "a"]) == ("10", "9", "a")


@pytest.mark.parametrize(
    "content",
    [
        "a\nb, c\né\n",
        '\ufeffa \r\n"b, c"\r\n\r\né',
    ],
)
def test_mapping_files_as_they_are_saved(content):
    assert read_labels(write("m.txt", content)) == ("a", "b, c", "é")


@pytest.mark.parametrize(
    ("content", "says"),
    [("a\nb\na\n", "line 3: 'a' is also on line 1"), ("\n", "no labels"), (b"a\n\xe9", "line 2")],
)
def test_bad_mapping_files(content, says):
    with pytest.raises(MalformedData, match=says):
        read_labels(write("m.txt", content))
