"""`init_from`, `adapt` and `bnstat`: the actions that start from a saved model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from expctl.graph.model import load_model
from tests.training.running import (
    W,
    X,
    Y,
    losses,
    minibatches,
    model_bytes,
    plain_epoch,
    regression,
    result,
    tensors,
)

FIRST = plain_epoch(W, 0.1 / 8)[0]


def then(command, block, **changes):
    """Train for an epoch, and go on with another command."""
    return regression(
        command=["train", command], sgd={"max_epochs": 1}, **{command: block}, **changes
    )


def test_init_from_loads_what_fits_and_says_so(cli):
    nodes = {"V": "parameter([2], value=0, learning_rate_multiplier=0)", "z": "x @ W + V"}
    block = {
        "action": "train",
        "init_from": "out/model.safetensors",
        "model_path": "out/more.safetensors",
        "network": {"nodes": nodes},
    }
    err = cli(then("more", block, network={"nodes": {"V": "parameter([5])"}})).err
    assert_allclose(tensors("more")["W"], plain_epoch(FIRST, 0.1 / 8)[0])
    origin = result("more")["init_from"]
    assert (origin["loaded"], origin["not_loaded"]) == (["W"], ["V"])
    assert "Loaded from out/model.safetensors: W" in err


def test_init_from_warns_of_an_edit_that_the_network_would_undo(cli):
    more = {
        "action": "train",
        "init_from": "out/edit.safetensors",
        "model_path": "out/more.safetensors",
    }
    config = regression(
        command=["train", "edit", "more"],
        network={"nodes": {"z": "dense(x @ W, 2)"}},
        edit={"steps": [{"freeze": "W"}]},
        more=more,
    )
    assert "out/edit.safetensors differs from it in W;" in cli("check", config).out
    for settled in ("init_graph=true", "init_graph=false", "init_from=out/model.safetensors"):
        assert "Warning" not in cli("check", config, f"more.{settled}").out


def test_init_from_without_a_network_trains_the_models_own(cli):
    cli(regression(sgd={"max_epochs": 1}))
    train = {"init_from": "out/model.safetensors"}
    cli(regression(network=..., run_dir="more", sgd={"max_epochs": 1}, train=train))
    assert_allclose(tensors(folder="more")["W"], plain_epoch(FIRST, 0.1 / 8)[0])


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"action": "train"}, "also trains into"),
        (
            {"action": "train", "init_from": "out/model.epoch1.safetensors"},
            "what this command writes",
        ),
        ({"action": "adapt", "original_model_path": "out/model.safetensors"}, "what this command"),
        ({"action": "bnstat"}, "has no batch_norm"),
    ],
)
def test_refusals(cli, block, message):
    assert message in cli(then("more", block), status=2).err


def test_adapt_mixes_the_labels_with_the_originals_outputs(cli):
    block = {
        "original_model_path": "out/model.safetensors",
        "model_path": "out/adapted.safetensors",
        "reference_node": "z",
        "kl_weight": 0.75,
    }
    config = then("adapt", block)
    assert "did you mean loss?" in cli(config, "adapt.reference_node=los", status=2).err
    assert "kl_weight needs it" in cli(config, "adapt.reference_node=null", status=2).err
    cli(config)
    cli(config, "command=adapt", "sgd.max_epochs=2")
    w, targets = FIRST, 0.25 * Y + 0.75 * X @ FIRST
    for rows in minibatches(8) * 2:
        w = w - 0.1 / 8 * 2 * X[rows].T @ (X[rows] @ w - targets[rows])
    assert_allclose(tensors("adapted")["W"], w)
    assert_allclose(tensors()["W"], FIRST)
    assert list(load_model("out/adapted.safetensors").graph.nodes) == list(
        load_model("out/model.safetensors").graph.nodes
    )


def test_bnstat_measures_each_layer_behind_the_ones_before_it(cli):
    nodes = {"a": "batch_norm(x)", "z": "batch_norm(tanh(a) @ W)"}
    config = regression(network={"nodes": nodes}, bnstat={"epoch_size": 20})
    cli(config)
    before = model_bytes()
    cli(config, "command=bnstat")
    again = cli(config, "command=bnstat", "model_path=out/bnstat.safetensors", status=2)
    assert "would overwrite" in again.err
    found = tensors("bnstat")
    a = (X[:20] - X[:20].mean(0)) / np.sqrt(X[:20].var(0, ddof=1) + 1e-5)
    inner = np.tanh(a * found["a.scale"] + found["a.bias"]) @ tensors()["W"]
    for name, x in [("a", X[:20]), ("z", inner)]:
        assert_allclose(found[f"{name}.running_mean"], x.mean(0))
        assert_allclose(found[f"{name}.running_variance"], x.var(0, ddof=1))
    assert model_bytes() == before


def test_train_computes_every_statistic_also_of_what_is_itself_normalised(cli):
    nodes = {"z": "normalize(x) @ W", "unused": "mean(square(normalize(x)) + y[0])"}
    cli(regression(network={"nodes": nodes}, sgd={"max_epochs": 1, "learning_rate": 0}))
    assert_allclose(losses(), [np.sum(((X - X.mean(0)) / X.std(0) @ W - Y) ** 2) / 22])
    assert_allclose(tensors()["unused"], 1 + Y[:, 0].mean())


def test_adapt_follows_the_network_or_is_refused(cli):
    block = {"original_model_path": "out/model.safetensors", "model_path": "out/a.safetensors"}
    config = then("adapt", block)
    assert "network.nodes.z" in cli(config, "adapt.network.nodes.z=tanh(x @ W)", status=2).err
    cli(config, "adapt.network.nodes.half=loss / 2", "adapt.network.criterion=half")
    assert_allclose(tensors("a")["W"], plain_epoch(FIRST, 0.05 / 8)[0])


def test_adapt_takes_a_parameters_rate_from_the_network(cli):
    nodes = {"V": "parameter([2], value=0, learning_rate_multiplier=1)", "z": "x @ W + V"}
    block = {"original_model_path": "out/model.safetensors", "model_path": "out/a.safetensors"}
    block["network"] = {"nodes": {"V": nodes["V"].replace("=1", "=0")}}
    cli(then("adapt", block, network={"nodes": nodes}))
    assert_allclose(tensors("a")["V"], tensors()["V"])
