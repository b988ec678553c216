"""What the config says of a saved model is what runs."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import expctl


@pytest.fixture
def scored(cli, tiny):
    cli(tiny(), "run_dir=first")

    def score(*more, model="first/model.safetensors", status=0):
        keys = ["command=test", f"model_path={model}", "run_dir=second", *more]
        outcome = cli("tiny.yaml", *keys, status=status)
        return outcome.err if status else expctl.load_run("second")["test"].metrics

    return score


def test_added_and_changed_scores_take_effect(scored):
    before = expctl.load_run("first")["test"].metrics
    assert scored("network.nodes.twice=2 * ce", "network.metrics=[twice]") == pytest.approx(
        {"ce": before["ce"], "twice": 2 * before["ce"]}
    )
    flipped = scored("network.nodes.err=classification_error(labels, -z)")
    assert flipped["err"] == pytest.approx(1 - before["err"])
    # The mean of x over 32 training records of a grid from -3.5 to 3.75 is near 0.
    assert abs(scored("network.nodes.m=reduce_sum(mean(x)) + 0 * ce", "test.eval_nodes=m")["m"]) < 2


def test_changes_to_what_was_trained_are_refused(scored):
    said = scored("network.nodes.h=relu(dense(x, hidden))", status=2)
    assert "network.nodes.h" in said and "tanh(dense(x, hidden))" in said
    assert "[8]" in scored("network.vars.hidden=8", status=2).replace("2, 8", "8")
    assert "no values" in scored("network.nodes.more=dense(h, 1)", status=2)
    assert scored("network=null") == expctl.load_run("first")["test"].metrics


def test_a_changed_model_keeps_its_own_graph(cli, scored):
    keys = ["command=svd", "svd.keep={h.W: 1}", "model_path=first/model.safetensors"]
    cli("tiny.yaml", *keys, "run_dir=small")
    expected = expctl.load_run("first")["test"].metrics
    assert scored(model="small/svd.safetensors") == pytest.approx(expected, abs=1e-5)


def test_a_block_has_the_network_of_the_block_that_trains_its_model(cli, tiny):
    more = """\
wide: {action: train, model_path: wide.safetensors, network: {vars: {hidden: 9}}}
test: {model_path: wide.safetensors}
best: {action: test, model_path: "best:wide"}
"""
    cli(tiny(more), "command=wide:test:best", "run_dir=a")
    cli("tiny.yaml", "command=test", "run_dir=b")
    assert expctl.load_run("a")["test"].metrics == expctl.load_run("b")["test"].metrics


TABLE = """\
command: [train]
reader:
  files: {train: a.csv, validation: a.csv}
  streams:
    x: {columns: rest}
    y: {categorical: true}
network:
  nodes:
    z: dense(x, y.dim)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
sgd: {max_epochs: 10, minibatch_size: 8, learning_rate: 1}
"""


@pytest.fixture
def further(cli):
    """Trains on whether a > b, and gives a way to go on, at a rate of 0, on another table."""
    values = np.random.default_rng(0).choice([-1, 1], 40)

    def save(path, header, classes):
        rows = ({"a": v, "b": -v, "c": 0, "y": classes[int(v > 0)]} for v in values)
        lines = (",".join(str(row[key]) for key in header) for row in rows)
        Path(path).write_text("\n".join([",".join(header), *lines]) + "\n")

    save("a.csv", "aby", "mn")
    Path("e.yaml").write_text(TABLE)
    cli("e.yaml", "run_dir=first")

    def go_on(header, classes, *more, status=0):
        save("b.csv", header, classes)
        keys = ["reader.files={train: b.csv, validation: b.csv}", "sgd.learning_rate=0", *more]
        keys += ["train.init_from=first/model.safetensors", "sgd.max_epochs=1", "run_dir=second"]
        outcome = cli("e.yaml", *keys, status=status)
        return outcome.err if status else expctl.load_run("second").scores["validation.err"]

    return go_on


def test_init_from_keeps_the_order_of_columns(further):
    assert further("bay", "mn") == 0


def test_init_from_keeps_the_order_of_classes(further):
    Path("classes.txt").write_text("n\nm\n")
    assert further("aby", "mn", "reader.streams.y.label_mapping_file=classes.txt") == 0


def test_a_new_class_takes_the_place_of_one_that_is_gone(further):
    assert further("aby", "ma") == 0


def test_columns_that_moved_among_new_ones_are_refused(further):
    assert "other columns" in further("bcy", "mn", status=2)


def test_a_model_whose_sizes_wait_for_a_file_can_be_checked_for_scoring(cli):
    Path("d.csv").write_text("x,y\n1,a\n2,b\n")
    Path("e.yaml").write_text("""\
command: [create_label_map, train, test]
reader:
  files: {train: d.csv, test: d.csv}
  streams: {x: {}, y: {categorical: true, label_mapping_file: classes.txt}}
network:
  nodes: {z: "dense(x, y.dim)", ce: "cross_entropy_with_softmax(y, z)"}
  criterion: ce
sgd: {max_epochs: 1, learning_rate: 0.1}
""")
    cli("check", "e.yaml")


def test_pictures_in_another_layout_than_the_models_are_refused(cli):
    Path("pictures/a").mkdir(parents=True)
    Image.new("RGB", (5, 4)).save("pictures/a/1.png")
    Path("e.yaml").write_text("""\
command: edit
model_path: null
reader:
  files: {test: pictures}
  streams: {x: {shape: [3, 4, 5], channels_first: true}}
network: {nodes: {z: 2 * x}, outputs: [z]}
edit: {steps: [{add: {w: z + 1}}], output_model_path: m.safetensors}
""")
    cli("e.yaml", "run_dir=first")
    keys = ["command=write", "model_path=m.safetensors", "reader.streams.x.shape=[4,5,3]"]
    said = cli("e.yaml", *keys, "reader.streams.x.channels_first=false", status=1).err
    assert "channels_first: true" in said


def test_a_change_is_refused_when_a_file_of_the_network_is_gone(cli, tiny):
    Path("k.txt").write_text("1 2\n")
    node = "network.nodes.k=\"constant(file='k.txt')\""
    cli(tiny(), node, "command=train", "run_dir=first")
    Path("k.txt").unlink()
    keys = ["check", "tiny.yaml", node, "command=test", "model_path=first/model.safetensors"]
    cli(*keys)
    assert "without k.txt" in cli(*keys, "network.nodes.err=2 * ce", status=2).err
