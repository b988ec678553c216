"""A held-out score is of records that the model never saw."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import expctl
from expctl.core.streams import Stream
from expctl.data.columns import Column, SparseRows
from expctl.data.dataset import DataSet
from expctl.data.splits.marks import marks_of

CONFIG = """\
command: [train, write]
reader:
  files: {train: d.csv}
  holdout: {test: 0.2}
  streams:
    x: {columns: [a, b]}
    site: {categorical: true}
    y: {categorical: true}
network:
  nodes:
    z: dense(concat([x, site]), y.dim)
    ce: cross_entropy_with_softmax(y, z)
  criterion: ce
  outputs: [z]
sgd: {max_epochs: 1, minibatch_size: 16, learning_rate: 0.1}
write: {data: train, writer: csv, input_columns: [id]}
"""


def rows(count=60, seed=0):
    values = np.random.default_rng(seed).normal(size=(count, 2)).round(4)
    return [f"{n},{a},{b},s{n % 2},{'pq'[n % 3 == 0]}\n" for n, (a, b) in enumerate(values)]


def save(lines, path="d.csv"):
    Path(path).write_text("id,a,b,site,y\n" + "".join(lines))


def ids(folder):
    with Path(folder, "write.csv").open() as file:
        return {row["id"] for row in csv.DictReader(file)}


@pytest.fixture
def trained(cli):
    """Trains with a split of its own, and gives a way to write the model's test records."""
    save(rows())
    Path("e.yaml").write_text(CONFIG)
    cli("e.yaml", "run_dir=first", "reader.split.seed=7")

    def held_out(*more, model="first/model.safetensors", status=0):
        shutil.rmtree("second", ignore_errors=True)
        keys = ["command=write", "write.data=test", f"model_path={model}", "run_dir=second"]
        outcome = cli("e.yaml", *keys, *more, status=status)
        return outcome.err if status else ids("second")

    return held_out


def test_the_split_does_not_follow_the_top_level_seed(cli):
    save(rows())
    Path("e.yaml").write_text(CONFIG)
    for seed in (1, 2):
        cli("e.yaml", f"run_dir={seed}", f"seed={seed}")
    cli("e.yaml", "run_dir=other", "reader.split.seed=2")
    assert ids("1") == ids("2") != ids("other")


def test_a_model_keeps_its_split_in_every_form(cli, trained):
    rest = set(map(str, range(60))) - ids("first")
    shutil.copy("first/model.safetensors", "copy.safetensors")
    cli("e.yaml", "command=svd", "svd.align=1", "model_path=copy.safetensors", "run_dir=small")
    cli("e.yaml", "train.init_from=copy.safetensors", "run_dir=further")
    assert ids("further") == ids("first")
    for model in ("copy", "first/model.epoch1", "small/svd", "further/model"):
        assert trained("seed=5", model=f"{model}.safetensors") == rest
    assert trained("reader.holdout.test=0.1") < rest


def test_another_split_of_the_same_file_is_refused(cli, trained):
    assert "trained on 12 of the 24" in trained("reader.holdout.test=0.4", status=2)
    assert "split.seed 7" in trained("reader.split.seed=1", status=2)
    further = ["train.init_from=first/model.safetensors", "reader.holdout.validation=0.1"]
    assert "reader.holdout.validation" in cli("check", "e.yaml", *further, status=2).err


def test_a_later_block_with_another_split_is_refused_before_training(cli):
    save(rows())
    Path("e.yaml").write_text(CONFIG)
    said = cli("check", "e.yaml", "command=train:test", "test.reader.holdout.test=0.5", status=2)
    assert "was trained on" in said.err


@pytest.mark.parametrize(
    "change", [lambda r: r + rows(5, 1), lambda r: r[::-1], lambda r: r[:20] + rows(200, 1)]
)
def test_a_changed_file_is_refused_under_any_name(cli, trained, change):
    save(change(rows()), "other.csv")
    assert "changed file" in trained("reader.files.train=other.csv", status=2)
    further = ["train.init_from=first/model.safetensors", "command=train:test"]
    assert "changed file" in cli("e.yaml", "reader.files.train=other.csv", *further, status=2).err


def test_an_unrelated_file_can_be_split(trained):
    save(rows(50, 1))
    assert len(trained()) == 10


def test_equal_rows_in_one_file_are_different_records(cli):
    save(rows(3) * 20)
    Path("e.yaml").write_text(CONFIG)
    cli("e.yaml", "command=train:test", "run_dir=out")
    assert expctl.load_run("out")["test"].details["samples"] == 12


def test_inputs_learn_from_train_and_targets_from_the_whole_file(cli, trained):
    held, lines = min(map(int, trained())), rows()
    lines[held] = f"{held},0.5,0.5,rare,r\n"
    save(lines)
    keys = ["command=train:write", "write.data=test", "write.output_nodes=[site]"]
    cli("e.yaml", *keys, "run_dir=third", "reader.split.seed=7", "write.format.type=real")
    labels = expctl.load_model("third/model.safetensors").labels
    assert labels == {"site": ("s0", "s1"), "y": ("p", "q", "r")}
    with Path("third/write.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (float(first["site.s0"]), float(first["site.s1"])) == (0, 0)


def test_marks_follow_values_and_order_but_not_storage():
    dense = np.array([[0, 1.5], [2, 0], [2, 0], [0, 1.5], [0, 1.5], [2, 0]])
    offsets, streams = np.array([0, 2, 4, 6, 6]), {"x": Stream((2,))}
    found = [
        marks_of(DataSet(streams, {"x": Column(each, offsets)}), ["x"], np.arange(4)).tolist()
        for each in (dense, dense.astype(np.float32), SparseRows.of(dense))
    ]
    assert found[0] == found[1] == found[2]
    assert found[0][0] == found[0][2] and len(set(found[0])) == 3


def test_a_changed_file_is_known_under_a_renamed_stream(cli, trained):
    save(rows()[::-1], "other.csv")
    Path("e.yaml").write_text(CONFIG.replace("x: {", "x2: {").replace("[x,", "[x2,"))
    further = ["train.init_from=first/model.safetensors", "reader.files.train=other.csv"]
    assert "changed file" in cli("e.yaml", *further, "command=train:test", status=2).err


def test_a_file_whose_values_were_all_rounded_in_place_is_refused(trained):
    cells = [line.split(",") for line in rows()]
    save([f"{n},{float(a):.1f},{float(b):.1f},{site},{y}" for n, a, b, site, y in cells][::-1])
    assert "changed file" in trained(status=2)


def test_a_small_part_of_a_large_file_is_refused(cli):
    save(lines := rows(30_000))
    Path("e.yaml").write_text(CONFIG)
    cli("e.yaml", "command=train", "run_dir=first", "sgd.minibatch_size=8192")
    save(lines[:300], "head.csv")
    keys = ["command=test", "model_path=first/model.safetensors", "reader.files.train=head.csv"]
    assert "changed file" in cli("e.yaml", *keys, status=2).err


def test_init_from_keeps_the_places_of_classes_that_do_not_fill_their_shape(cli):
    save(rows())
    Path("e.yaml").write_text(CONFIG.replace("site: {", "site: {shape: 4, "))
    cli("e.yaml", "command=train", "run_dir=first")
    save(rows(40, 1) + [line.replace("s0", "new") for line in rows(20, 2)], "more.csv")
    keys = ["train.init_from=first/model.safetensors", "reader.files.train=more.csv"]
    cli("e.yaml", "command=train", "run_dir=second", *keys)
    assert expctl.load_model("second/model.safetensors").labels["site"] == ("s0", "s1", "new")


def test_records_that_gave_batch_statistics_are_not_held_out(cli):
    save(rows())
    Path("e.yaml").write_text(CONFIG.replace("[x, site]", "[batch_norm(x), site]"))
    cli("e.yaml", "command=train:bnstat", "run_dir=first")
    cli("check", "e.yaml", "command=test", "model_path=first/bnstat.safetensors")
    keys = ["command=bnstat", "model_path=first/model.safetensors", "bnstat.data=test"]
    cli("e.yaml", *keys, "run_dir=second")
    said = cli("e.yaml", "command=test", "model_path=second/bnstat.safetensors", status=2).err
    assert "12 of the 12" in said


def test_a_model_keeps_its_split_where_a_command_leaves_the_file_of_labels_unread(cli):
    for name, values in (("x", range(20)), ("y", [0, 1] * 10)):
        Path(f"{name}-idx1-ubyte").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 20, *values]))
    Path("e.yaml").write_text("""\
reader:
  files: {train: {x: x-idx1-ubyte, y: y-idx1-ubyte}}
  holdout: {test: 0.2}
  streams: {x: {}, y: {categorical: true}}
network:
  nodes: {z: "dense(x, 2)", ce: "cross_entropy_with_softmax(y, z)"}
  criterion: ce
sgd: {max_epochs: 1, learning_rate: 0.01}
write: {output_nodes: [x], writer: npz}
""")
    cli("e.yaml", "command=train", "run_dir=first", "reader.split.seed=7")
    cli("e.yaml", "command=write", "model_path=first/model.safetensors", "run_dir=second")
    cli("e.yaml", "command=write", "model_path=null", "run_dir=fresh", "reader.split.seed=7")
    kept, seventh = (np.load(f"{run}/write.npz")["x"].tolist() for run in ("second", "fresh"))
    assert kept == seventh and len(kept) == 4


def test_labels_to_predict_that_differ_in_letter_case_are_refused_unless_listed(cli):
    save([line.replace("p", "yes").replace("q", "Yes") for line in rows()])
    Path("e.yaml").write_text(CONFIG)
    assert "'Yes' and 'yes' of y look alike" in cli("check", "e.yaml", status=2).err
    Path("classes.txt").write_text("yes\nYes\n")
    cli("check", "e.yaml", "reader.streams.y.label_mapping_file=classes.txt")
