"""Frozen weights are stored once, and a training with them still continues exactly."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import expctl
from expctl.core.errors import ExpctlError
from expctl.graph.model import load_model

TABLE = (
    "network.nodes.table=parameter([2, 140000], learning_rate_multiplier=0)",
    "network.nodes.h=tanh(dense((x @ table)[:6], hidden))",
)
SHARED = "model.shared-by-epochs.safetensors"


@pytest.fixture
def train(cli, tiny):
    config = tiny()
    keys = *TABLE, "command=train", "sgd.optimizer=adam", "sgd.learning_rate=0.01"
    return lambda folder, *more, **how: cli(config, *keys, f"run_dir={folder}", *more, **how)


def test_only_the_final_model_and_one_more_file_hold_them(train):
    train("out")
    holders = [
        path.name
        for path in Path("out").rglob("*.safetensors")
        if any("table" in name for name in load_file(path))
    ]
    assert sorted(holders) == ["model.safetensors", SHARED]
    last, final = (load_model(f"out/model{x}.safetensors").tensors for x in (".epoch2", ""))
    assert last.keys() == final.keys()
    assert all(np.array_equal(last[name], final[name]) for name in final)


def test_training_continues_to_the_same_bytes(train):
    train("whole")
    train("parts", "sgd.max_epochs=1")
    assert "Continuing with epoch 2" in train("parts").err
    whole, parts = (Path(run, "model.safetensors").read_bytes() for run in ("whole", "parts"))
    assert whole == parts


def test_an_epoch_refuses_frozen_weights_that_are_gone_or_are_others(train):
    train("one")
    train("two", "seed=2")
    shutil.copy(f"two/{SHARED}", "one")
    with pytest.raises(ExpctlError, match="that of another training"):
        expctl.load_model("one/model.epoch1.safetensors")
    Path("one", SHARED).unlink()
    with pytest.raises(ExpctlError, match=f"{SHARED}, which is not beside it"):
        expctl.load_model("one/model.epoch1.safetensors")
    assert load_model("one/model.safetensors").tensors["table"].shape == (2, 140000)


def test_training_does_not_continue_from_a_base_that_changed(train):
    np.savez("base.npz", table=np.full((2, 140000), 0.5))
    train("out", "train.init_from=base.npz", "sgd.max_epochs=1")
    np.savez("base.npz", table=np.full((2, 140000), 0.25))
    assert "table  has changed" in train("out", "train.init_from=base.npz", status=2).err
    Path("base.npz").unlink()
    assert (load_model("out/model.epoch1.safetensors").tensors["table"] == 0.5).all()


def test_a_new_training_in_the_folder_leaves_none_of_the_old_ones(train, cli):
    train("out")
    cli("tiny.yaml", "command=train", "run_dir=out", "make_mode=false")
    assert not list(Path("out").rglob(SHARED))


def test_a_frozen_batch_norm_keeps_its_values(cli, tiny):
    nodes = "network.nodes.n=batch_norm(x, frozen=true, scale=2)", "network.nodes.h=dense(n, 3)"
    cli(tiny(), *nodes, "command=train", "run_dir=out")
    found = load_model("out/model.safetensors").tensors
    for part, value in {"scale": 2, "bias": 0, "running_mean": 0, "running_variance": 1}.items():
        assert (found[f"n.{part}"] == value).all()
