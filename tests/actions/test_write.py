import csv
import io
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyarrow.csv import read_csv

from expctl.data.writers import WRITERS
from tests.actions.tools import blobs, experiment, results

FILE_WRITERS = [name for name, writer in WRITERS.items() if not writer.makes_folders]
X = np.array([[1, 2], [3, 4], [5, 6], [7, 8.0]]) / 10
W = np.array([[1, -1, 0.5], [0, 2, 0.25]])
SEQUENCES = """
    command: write
    model_path: null
    reader:
      files: {test: data.ctf}
      streams: {x: {shape: [2], sequence: true}}
    network:
      nodes:
        W: parameter([2, 3], value=[[1, -1, 0.5], [0, 2, 0.25]])
        y: tanh(x @ W)
        total: sequence_sum(x)
        some: sequence_slice(x, 0, 1)
      outputs: [y]
"""


@pytest.fixture
def file():
    Path("data.ctf").write_text(
        "".join(f"{n} |x {a} {b}\n" for n, (a, b) in zip("5592", X, strict=True))
    )
    return experiment(SEQUENCES)


def test_values_and_gradients(cli, file):
    cli(file, "write={gradients: true, minibatch_size: 2}")
    y = np.tanh(X @ W)
    slope = 1 - y**2
    by_minibatch = np.vstack([X[:2].T @ slope[:2], X[2:].T @ slope[2:]])
    for name, expected in {"y": y, "x.grad": slope @ W.T, "W.grad": by_minibatch}.items():
        assert np.loadtxt(f"out/write.{name}") == pytest.approx(expected, abs=1e-5)
    assert results()["write"]["samples"] == 4


def test_what_needs_no_data_is_written_once(cli, file):
    cli(file, "write={output_nodes: [total, W], minibatch_size: 1}")
    assert np.array_equal(np.loadtxt("out/write.W"), W)
    assert np.loadtxt("out/write.total") == pytest.approx(np.array([X[0] + X[1], X[2], X[3]]))
    cli(file, "write={output_nodes: W, output_path: alone}", "reader.files.test=null")
    assert np.array_equal(np.loadtxt("alone.W"), W)


def test_standard_output_holds_only_the_values_and_the_log_the_traces(cli, file):
    keys = "{output_nodes: total, output_path: '-', writer: csv, sequence_keys: true}"
    outcome = cli(file, f"write={keys}", "write.format.precision=1", "write.trace_nodes.y=category")
    assert outcome.out == "key,total.0,total.1\n5,0.4,0.6\n9,0.5,0.6\n2,0.7,0.8\n"
    assert "Trace of y [3]:\n1\n1\n1\n1\n" in outcome.err


def test_a_closed_pipe_ends_the_command_and_not_the_run(cli, file, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with io.TextIOWrapper(io.FileIO(writer, "w")) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        outcome = cli(file, "command=[write,plot]", "write.output_path=-")
    assert "standard output was closed" in outcome.err
    assert Path("out/plot.dot").exists()


def test_predictions_stand_beside_their_rows_with_the_learned_labels(cli):
    x, labels = blobs("data.csv", 3)
    file = experiment("""
        command: write
        model_path: null
        reader:
          files: {train: data.csv}
          holdout: {test: 0.25}
          streams: {x: {columns: rest}, kind: {categorical: true}}
        network:
          nodes:
            wide: x[1:4]
            z: wide @ constant([[-1, 1, 0], [-1, 0, 1], [0, 0, 0]]) + constant([1.5, 0, 0])
            p: softmax(z)
            ce: cross_entropy_with_softmax(kind, z)
          criterion: ce
        write:
          output_nodes: [z, p, wide]
          writer: csv
          input_columns: [a, kind]
          minibatch_size: 7
          format: {type: {z: category}}
    """)
    cli(file)
    with Path("out/write.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert ",".join(rows[0]) == "a,kind,z,p.w,p.x,p.y,wide.0,wide.1,wide.2,row"
    assert len(rows) == 30
    for row in rows:
        at = x[:, 0].tolist().index(float(row["a"]))
        assert int(row["row"]) == at + 1
        assert row["z"] == row["kind"] == "wxyz"[labels[at]]
        assert float(row["wide.0"]) == pytest.approx(x[at, 1])
    Path("labels.txt").write_text("w\ny\nx\n")
    refused = cli(file, "write.format.label_mapping_file=labels.txt", status=1)
    assert "class 1 is 'x', not 'y'" in " ".join(refused.err.split())


TABLE = """
    command: [csv, parquet, npz]
    model_path: null
    reader:
      files: {test: data.csv}
      max_errors: 1
      streams: {x: {columns: [a]}}
    network:
      nodes: {y: 2 * x}
      outputs: [y]
    csv: {action: write, writer: csv, minibatch_size: 2}
    parquet: {action: write, writer: parquet, minibatch_size: 2}
    npz: {action: write, writer: npz, minibatch_size: 2}
"""
STEPS = ["+reader.key_column=k", "+reader.streams.x.sequence=true"]


@pytest.mark.parametrize(
    ("lines", "keys", "y", "rows"),
    [
        ("p,1 p,2 q,3", [], [2, 4, 6], None),
        ("p,1 p,2 q,3", STEPS, [2, 4, 6], None),
        ("p,1 p,2 q,", [], [2, 4], [1, 2]),
        ("p,1 p, q,3 , r,5", [], [2, 6, 10], [1, 3, 5]),
        ("p,1 q, q,3 r,4 r,5", STEPS, [2, 8, 10], [1, 4, 5]),
        ("p,1 p,2 q,3", [*STEPS, "network.nodes.y=sequence_sum(x)"], [3, 3], [1, 3]),
    ],
)
def test_the_inputs_rows_are_named_unless_each_has_its_own(cli, lines, keys, y, rows):
    Path("data.csv").write_text("\n".join(["k,a", *lines.split()]) + "\n")
    cli(experiment(TABLE), *keys)
    with np.load("out/npz.npz") as arrays:
        tables = [{name: array.ravel().tolist() for name, array in arrays.items()}]
    tables += [
        read_csv("out/csv.csv").to_pydict(),
        pq.read_table("out/parquet.parquet").to_pydict(),
    ]
    for table in tables:
        assert (table["y"], table.get("row")) == (y, rows)
        assert list(table)[-1] == "row" or rows is None


def test_a_copied_column_called_row_keeps_its_name(cli):
    Path("data.csv").write_text("row,a\nA,\nB,2\n")
    cli(experiment(TABLE), "command=csv", "+csv.input_columns=[row]")
    assert Path("out/csv.csv").read_text() == "row,y,row_\nB,4,2\n"


def test_an_inputs_unknown_class_is_written_as_none(cli):
    Path("train.csv").write_text("town,y\na,1\nb,2\n")
    Path("test.csv").write_text("town,y\nb,1\nc,2\na,3\n")
    file = experiment("""
        command: write
        model_path: null
        reader:
          files: {train: train.csv, test: test.csv}
          streams: {town: {categorical: true}, y: {}}
        network:
          nodes: {z: "dense(town, 1)", loss: "squared_error(y, z)"}
          criterion: loss
        write: {output_nodes: [town, y], format: {type: {town: category}}}
    """)
    cli(file)
    assert Path("out/write.town").read_text() == "1\n-1\n0\n"
    cli(file, "write.writer=csv")
    assert Path("out/write.csv").read_text() == "town,y\nb,1\n,2\na,3\n"


def test_one_element_has_no_category(cli, file):
    outcome = cli(file, "network.nodes.y=sigmoid(x[0])", "write.format.type=category", status=1)
    assert "would always be 0" in " ".join(outcome.err.split())


def test_a_mapping_of_another_size_gives_indices(cli, file):
    Path("labels.txt").write_text("a\nb\n")
    outcome = cli(file, "write.format={type: category, label_mapping_file: labels.txt}")
    assert "y has 3 elements but the label mapping has 2" in outcome.err
    assert Path("out/write.y").read_text() == "1\n" * 4


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("output_nodes: totl", "did you mean total"),
        ("trace_nodes: {q: real}", "write.trace_nodes there is no node q"),
        ("output_nodes: [y, total], gradients: true", "needs one output node"),
        ("writer: csv, gradients: true", "only the text writer"),
        ("writer: csv, format: {prologue: a}", "write.format.prologue does nothing"),
        ("writer: csv, format: {type: sparse}", "csv takes real or category"),
        ("writer: csv, output_nodes: [y, some]", "steps differ"),
        ("writer: csv, input_columns: [id]", "write.input_columns"),
        ("writer: npz, output_path: '-'", "cannot go to standard output"),
        ("writer: ctf, output_path: data.ctf", "would overwrite data.ctf"),
        ("format: {type: categorical}", "did you mean category"),
        ("format: {type: {total: real}}", "total is not among"),
        ("format: {precision: 0.3}", "write.format.precision"),
        ("format: {label_mapping_file: none.txt}", "no file none.txt"),
    ],
)
def test_refusals(cli, file, keys, words):
    assert words in " ".join(cli(file, f"write={{{keys}}}", status=2).err.split())
    assert not Path("out").exists()


def test_sequences_with_no_steps_have_no_rows(cli, file):
    blocks = [f"{w}={{action: write, writer: {w}, minibatch_size: 1}}" for w in FILE_WRITERS]
    later = "network.nodes.y=sequence_gather(x, x[0] > 0.6)"
    cli(file, f"command=[{','.join(FILE_WRITERS)}]", later, *(f"+{block}" for block in blocks))
    assert Path("out/text.y").read_text() == "\n\n0.700000 0.800000\n"
    assert Path("out/csv.csv").read_text() == "key,step,y.0,y.1\n2,0,0.7,0.8\n"
    assert Path("out/ctf.ctf").read_text() == "2 |y 0.7 0.8\n"
    assert pq.read_table("out/parquet.parquet")["key"].to_pylist() == [2]
    with np.load("out/npz.npz") as arrays:
        assert (arrays["y.lengths"].tolist(), arrays["y"].shape) == ([0, 0, 1], (1, 2))


@pytest.mark.parametrize(("width", "minibatches"), [(3, 1), (50_000, 3)])
def test_a_wide_node_is_computed_for_fewer_samples_at_a_time(cli, file, width, minibatches):
    Path("data.ctf").write_text("|x 1 2\n" * 200)
    layout = "write.format={type: category, sequence_prologue: '%n '}"
    cli(file, f"network.nodes.y=dense(x, {width})", layout)
    assert len(np.unique(np.loadtxt("out/write.y")[:, 0])) == minibatches
