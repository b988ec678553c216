"""Checkpoints, `make_mode`, early stopping, and runs that repeat bit for bit."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import expctl
from tests.training.running import (
    W,
    X,
    Y,
    losses,
    model_bytes,
    plain_epoch,
    regression,
    result,
    tensors,
    write_ctf,
)


def stateful(sequences=False, **sgd):
    """A training with every kind of state: order, masks, noise, statistics, slots and carry."""
    reader = {"shuffle": True}
    nodes = {"z": "dense(dropout(batch_norm(normalize(x)), rate=0.2), 2)"}
    if sequences:
        write_ctf("train.ctf", x=np.split(X, [7, 9, 18]), y=np.split(Y, [7, 9, 18]))
        reader["streams"] = {name: {"sequence": True} for name in "xy"}
        nodes["z"] += " + 0.5 * past_value(z)"
        sgd["truncation_length"] = 2
    sgd |= {"optimizer": "adam", "noise_std": 0.01, "minibatch_size": 4}
    return regression(precision="float", reader=reader, network={"nodes": nodes}, sgd=sgd)


def epoch_files():
    return sorted(int(path.stem.rpartition("epoch")[2]) for path in Path("out").glob("*.epoch*"))


@pytest.mark.parametrize("sequences", [False, True])
def test_the_bytes_depend_on_the_seed_and_not_on_how_training_is_cut_up(cli, interrupt, sequences):
    config = stateful(sequences)
    cli(config, "run_dir=whole")
    cli(config, "run_dir=seed", "seed=2")
    assert model_bytes("seed") != model_bytes("whole")
    cli(config, "run_dir=pieces", "sgd.checkpoint_every=4")
    assert model_bytes("pieces") == model_bytes("whole")

    cli(config, "sgd.max_epochs=1")
    interrupt(2)
    cli(config, "sgd.checkpoint_every=1", status=130)
    assert model_bytes() == Path("out/model.epoch1.safetensors").read_bytes()
    assert "Continuing with epoch 2, minibatch 3." in cli(config).err
    assert model_bytes() == model_bytes("whole")
    assert losses() == losses(folder="whole")


def test_a_finished_training_is_left_alone_and_make_mode_false_starts_afresh(cli):
    config = regression()
    cli(config)
    before = model_bytes()
    assert "No further training is necessary." in cli(config).err
    assert (model_bytes(), len(losses())) == (before, 3)
    cli(config, "make_mode=false", "sgd.max_epochs=1", "sgd.learning_rate=0.2")
    assert epoch_files() == [1]
    assert_allclose(tensors()["W"], plain_epoch(W, 0.2 / 8)[0])


def test_changes_that_affect_training_are_refused_with_the_difference(cli):
    config = regression()
    cli(config)
    before = model_bytes()
    for change, message in [
        ("sgd.learning_rate=0.2", "was 0.1, and is now 0.2"),
        ("sgd.momentum=0.5", "was the default, and is now 0.5"),
        ("sgd.max_epochs=2", "already reached epoch 3"),
        ("network.nodes.z=tanh(x @ W)", "network.nodes.z"),
        ("reader.shuffle=true", "reader.shuffle"),
        ("seed=5", "was 1, and is now 5"),
    ]:
        assert message in cli(config, change, status=2).err
    write_ctf("train.ctf", x=X, y=-Y)
    assert "training data" in cli(config, status=2).err
    assert model_bytes() == before


def test_max_epochs_cannot_change_under_a_curve_that_follows_it(cli):
    config = regression(sgd={"learning_rate": {"peak": 0.1}})
    cli(config)
    assert "decay curve" in cli(config, "sgd.max_epochs=4", status=2).err


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-3] + b"odd"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(cli, damage):
    config = regression()
    cli(config, "run_dir=whole")
    cli(config, "sgd.max_epochs=2")
    newest = max(Path("out/model.checkpoints").glob("*.safetensors"))
    newest.write_bytes(damage(newest.read_bytes()))
    err = cli(config).err
    assert "damaged" in err
    assert "Continuing with epoch 2" in err
    assert model_bytes() == model_bytes("whole")

    for path in Path("out/model.checkpoints").glob("*.safetensors"):
        path.write_bytes(damage(path.read_bytes()))
    outcome = cli(config, "sgd.max_epochs=4", status=None)
    assert outcome.status in (1, 2)
    assert "make_mode=false" in outcome.err
    assert model_bytes() == model_bytes("whole")


def validated(**sgd):
    """The validation set is fitted exactly by the weights of epoch 2."""
    second = plain_epoch(plain_epoch(W, 0.1 / 8)[0], 0.1 / 8)[0]
    write_ctf("validation.ctf", x=X, y=X @ second)
    return regression(reader={"files": {"validation": "validation.ctf"}}, sgd=sgd), second


@pytest.mark.parametrize(
    ("stopping", "epochs", "final"),
    [
        ({"patience": 2}, 4, 2),
        ({"patience": 1, "restore_best": False}, 3, 3),
        ({"patience": 2, "min_delta": 1000}, 3, 2),
        ({"patience": 1, "maximize": True}, 2, 1),
    ],
)
def test_early_stopping(cli, stopping, epochs, final):
    config, second = validated(max_epochs=9, early_stopping=stopping)
    cli(config)
    weights = [W]
    for _ in range(epochs):
        weights.append(plain_epoch(weights[-1], 0.1 / 8)[0])
    expected = [np.sum((X @ (w - second)) ** 2) / 22 for w in weights[1:]]
    assert_allclose(losses("validation"), expected, atol=1e-12)
    assert_allclose(tensors()["W"], weights[final])
    assert "No further training is necessary." in cli(config).err
    assert_allclose(tensors()["W"], weights[final])


def test_the_best_validation_is_the_highest_where_that_is_watched(cli):
    stopping = {"patience": 1, "maximize": True}
    config = validated(max_epochs=9, early_stopping=stopping)[0]
    err = cli(config).err
    first, second = losses("validation")
    assert first > second and expctl.load_run("out").scores["validation.loss"] == first
    assert re.search(rf"keeps epoch 1 of 2 .*\n +validation +{first:.4g}\n", err)
    shutil.copytree("out", "twin")
    cli("report", "out", "twin", "-o", "both.html")
    assert "Ranked by validation.loss, highest first" in Path("both.html").read_text()
    cli(config, "command=train:test", "test.data=validation", "run_dir=tested")
    shutil.copytree("tested", "again")
    cli("report", "tested", "again", "-o", "both.html")
    assert "Ranked by test.loss, highest first" in Path("both.html").read_text()


def test_models_that_differ_only_after_a_dot_keep_their_own_checkpoints(cli):
    config = regression(sgd={"max_epochs": 1})
    for rate in (0.1, 0.3):
        cli(config, f"model_path=rate{rate}", f"sgd.learning_rate={rate}")
    assert len(list(Path().glob("*.checkpoints"))) == 2


def test_keep_checkpoints_keeps_the_latest_epochs_and_the_best(cli):
    cli(validated(max_epochs=6, keep_checkpoints=2)[0])
    assert epoch_files() == [2, 5, 6]
    assert result()["best"]["loss"]["epoch"] == 2
