"""What a writer writes, its reader gives back, and so do other libraries."""

import csv
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from expctl.core.errors import ExpctlError
from expctl.data.columns import Column, SparseRows
from expctl.data.options import ReaderOptions
from expctl.data.source import Source
from expctl.data.writers import WRITERS, parquet, table
from expctl.data.writers.base import Minibatch, Output
from expctl.data.writers.options import FormatOptions
from expctl.data.writers.sinks import writing

RANDOM = np.random.default_rng(0)
OFFSETS = np.array([0, 3, 4, 6, 7])
KEYS = ["7", "3", "100", "42"]
AWKWARD = ["=1+1", "a,b", 'say "é"', "-5", "@x", "it's", "+ z", "semi;colon"]


def write(writer, outputs, columns, keys=None, cells=None, **options):
    """In minibatches of three records."""
    count = max(map(len, columns.values()))
    with writing() as stack:
        opened = WRITERS[writer].open("out", outputs, FormatOptions(**options), stack)
        for number, records in enumerate(np.split(np.arange(count), range(3, count, 3))):
            values = {o.name: columns[o.name].take(records) for o in outputs if o.per_record}
            values |= {o.name: columns[o.name] for o in outputs if not (o.per_record or number)}
            own = {name: column.take(records) for name, column in (cells or {}).items()}
            opened.write(Minibatch(number, values, keys and [keys[r] for r in records], own))
        opened.finish()
    return f"out.{writer}"


def read(path, streams, precision="float", **options):
    source = Source(ReaderOptions(files={"test": path}, streams=streams, **options), precision)
    data = source.open("test", source.describe("test", streams))
    records = np.arange(len(data))
    return data.take(records), data.keys(records), data.streams


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("writer", ["csv", "npz", "parquet", "ctf"])
@pytest.mark.parametrize(("precision", "dtype"), [("float", "f4"), ("double", "f8")])
def test_sequences_and_records_read_back_bit_for_bit(writer, precision, dtype, monkeypatch):
    monkeypatch.setattr(table, "BLOCK", 4)
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 100)
    steps = (RANDOM.normal(size=(7, 2, 3)) * 10.0 ** RANDOM.integers(-30, 30, (7, 2, 3))).astype(
        dtype
    )
    totals = RANDOM.normal(size=4).astype(dtype)
    outputs = [Output("x", (2, 3), axis="steps"), Output("y", ())]
    path = write(writer, outputs, {"x": Column(steps, OFFSETS), "y": Column(totals)}, KEYS)
    streams = {"x": {"shape": [2, 3], "sequence": True}, "y": {"shape": [1]}}
    if writer == "csv":
        streams["x"]["columns"] = [f"x.{i}" for i in range(6)]
    keyed = {"key_column": "key"} if WRITERS[writer].is_table else {}
    batch, keys, _ = read(path, streams, precision, **keyed)
    assert keys == KEYS
    assert batch["x"].offsets.tolist() == OFFSETS.tolist()
    assert np.array_equal(batch["x"].dense(), steps)
    assert np.array_equal(batch["y"].dense().ravel(), totals)


@pytest.mark.parametrize("writer", ["npz", "parquet", "ctf"])
def test_sparse_rows_read_back_without_becoming_dense(writer):
    size = 2 * 10**9
    rows = SparseRows(
        np.array([0, 2, 2, 5, 6]),
        np.array([size - 1, 4, 9, 9, 3, 0]),
        np.array([1, 2, 0.5, 0.25, 0, -1], np.float32),
        (size,),
    )
    path = write(writer, [Output("x", (size,), "sparse")], {"x": Column(rows)})
    back = read(path, {"x": {"shape": [size], "sparse": True}})[0]["x"].rows
    assert back.offsets.tolist() == [0, 2, 2, 3, 4]
    assert back.indices.tolist() == [4, size - 1, 9, 0]
    assert back.values.tolist() == [2, 1, 0.75, -1]


@pytest.mark.parametrize("writer", ["csv", "npz", "parquet"])
def test_labels_read_back(writer):
    Path("labels.txt").write_text("\n".join(AWKWARD), encoding="utf-8")
    hot = np.eye(len(AWKWARD))[::-1]
    path = write(
        writer, [Output("y", hot.shape[1:], "category", labels=AWKWARD)], {"y": Column(hot)}
    )
    stream = {"categorical": True, "label_mapping_file": "labels.txt"}
    assert np.array_equal(read(path, {"y": stream})[0]["y"].dense(), hot)


def test_a_spreadsheet_runs_no_cell_of_a_csv_file():
    cells = {"=note": Column(np.array(AWKWARD, object))}
    output = Output("p", (2,), labels=["cat", "dog, big"])
    rows = rows_of(
        write("csv", [output], {"p": Column(np.full((8, 2), -0.5))}, None, cells, precision=2)
    )
    assert rows[0] == ["'=note", "p.cat", "p.dog, big"]
    assert rows[1] == ["'=1+1", "-0.50", "-0.50"]
    notes = ["'=1+1", "a,b", 'say "é"', "-5", "'@x", "it's", "'+ z", "semi;colon"]
    assert [row[0] for row in rows[1:]] == notes


def test_a_table_repeats_on_each_step_what_has_no_steps():
    outputs = [Output("x", (1,), axis="steps"), Output("c", (), per_record=False)]
    columns = {"x": Column(np.arange(7.0)[:, None], OFFSETS), "c": Column(np.array([9.0]))}
    cells = {"word": Column(np.array(list("abcdefg"), object), OFFSETS)}
    assert pq.read_table(write("parquet", outputs, columns, None, cells)).to_pydict() == {
        "key": [0, 0, 0, 1, 2, 2, 3],
        "step": [0, 1, 2, 0, 0, 1, 0],
        "word": list("abcdefg"),
        "x": list(range(7)),
        "c": [9] * 7,
    }


def test_numpy_opens_an_npz_file():
    steps = RANDOM.normal(size=(7, 2))
    path = write("npz", [Output("x", (2,), axis="steps")], {"x": Column(steps, OFFSETS)}, KEYS)
    with np.load(path) as arrays:
        assert np.array_equal(arrays["x"], steps)
        assert arrays["x.lengths"].tolist() == [3, 1, 2, 1]
        assert arrays["keys"].tolist() == KEYS


def test_ctf_keeps_a_key_that_is_no_number_as_a_comment():
    path = write("ctf", [Output("y", (3,), "category")], {"y": Column(np.eye(3)[1:])}, ["a|b", "c"])
    assert Path(path).read_text() == "0 |y 1:1 |# a|#b\n1 |y 2:1 |# c\n"


def test_a_column_cannot_share_a_nodes_name():
    cells = {"y": Column(np.array(["a"], object))}
    with pytest.raises(ExpctlError, match="two columns would be called y"):
        write("csv", [Output("y", ())], {"y": Column(np.ones(1))}, None, cells)


@pytest.mark.parametrize("writer", [w for w in WRITERS if not WRITERS[w].makes_folders])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(writer):
    (file,) = WRITERS[writer].files("out", ["y"])
    Path(file).write_text("earlier")
    with pytest.raises(ExpctlError, match="bad record"), writing() as stack:
        opened = WRITERS[writer].open("out", [Output("y", ())], FormatOptions(), stack)
        opened.write(Minibatch(0, {"y": Column(np.ones(2))}))
        raise ExpctlError("bad record")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {file: "earlier"}
