"""Draws, augmentations and the ops across a minibatch."""

import numpy as np
import pytest
from scipy import special, stats

from expctl.backends.onnx.export import to_onnx
from expctl.evaluation.scoring import Evaluation
from tests.backends.computing import Probe, data_set, model_of, once, per_record, per_step, values
from tests.backends.exported import onnx_runner
from tests.training.running import X, Y, losses, model_bytes, regression, result, tensors

COUNT = 3000
IMAGE = np.arange(1.0, 41).reshape(4, 5, 2)
DATA = data_set(
    image=per_record([IMAGE] * COUNT),
    s=per_step([np.eye(3)] * COUNT),
    t=per_record([np.eye(3)] * COUNT),
    number=per_record(np.arange(COUNT)),
)
NODES = {
    "normal": "random_normal([3])",
    "uniform": "random_uniform(s)",
    "training": "training()",
    "crop": "random_crop(image, 1)",
    "flip": "random_flip(image)",
    "cut": "cutout(image, 2)",
    "other": "partner(number)",
    "again": "partner(2 * number)",
    "steps": "attend(0 * s, s, s, dropout=0.25)",
    "tokens": "attend(0 * t, t, t, dropout=0.25)",
    "loop": "attend(0 * past_value(loop, shape=3), s, s, dropout=0.25, causal=false) + 0 * s",
}


@once
def found(training):
    columns = values(model_of(NODES, DATA.streams), DATA, [*NODES], training=training)
    return {name: column.rows for name, column in columns.items()}


def assert_independent(rows):
    unrelated = np.corrcoef(np.hstack([rows[1:], rows[:-1]]).T) - np.eye(2 * rows.shape[1])
    assert np.abs(unrelated).max() < 4.5 / np.sqrt(len(rows))


@pytest.mark.parametrize("training", [False, True])
def test_draws_have_their_distributions(training):
    normal, uniform = (found(training)[name].reshape(COUNT, -1) for name in ("normal", "uniform"))
    assert stats.kstest(normal.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 1e-3
    assert_independent(np.hstack([normal, uniform]))
    assert found(training)["training"] == training


def test_outside_training_nothing_is_changed():
    for name in ("crop", "flip", "cut"):
        assert (found(False)[name] == IMAGE).all()
    assert (found(False)["other"] == np.arange(COUNT)).all()
    for name in ("steps", "tokens", "loop"):
        np.testing.assert_allclose(found(False)[name], 1 / 3)


def cut_at(row, column):
    image = IMAGE.copy()
    image[max(row - 1, 0) : row + 1, max(column - 1, 0) : column + 1] = 0
    return image


PADDED = np.pad(IMAGE, [(1, 1), (1, 1), (0, 0)])
OUTCOMES = {
    "crop": [PADDED[i : i + 4, j : j + 5] for i, j in np.ndindex(3, 3)],
    "flip": [IMAGE, IMAGE[:, ::-1]],
    "cut": [cut_at(*place) for place in np.ndindex(4, 5)],
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_each_outcome_of_an_augmentation_is_equally_likely(name):
    counts = [(found(True)[name] == image).all((1, 2, 3)).sum() for image in OUTCOMES[name]]
    assert sum(counts) == COUNT
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("name", ["steps", "tokens", "loop"])
def test_attention_drops_each_weight_on_its_own(name):
    kept = found(True)[name].reshape(COUNT, 9) * 3 * 0.75
    assert set(kept.round(9).ravel()) == {0, 1}
    assert kept.mean() == pytest.approx(0.75, abs=0.01)
    assert_independent(kept)


def test_every_record_is_the_partner_of_one_other():
    other = found(True)["other"]
    assert sorted(other) == [*range(COUNT)]
    assert (other != np.arange(COUNT)).all()
    assert (found(True)["again"] == 2 * other).all()


def test_gradients_and_the_contrastive_loss():
    a, b = np.random.default_rng(0).normal(size=(2, 5, 3))
    data = data_set(a=per_record(a), b=per_record(b), s=per_step([a[:n] for n in range(5)]))
    nodes = {
        "pairs": "contrastive(a, b, 0.5)",
        "learned": "contrastive(a, partner(b), exp(parameter([])))",
        "image": "cutout(random_flip(random_crop(einsum('i,j', a, b), 1)), 2)",
        "dropped": "attend(s, s, s, causal=true, dropout=0.3) + a * random_normal(s)",
    }
    probe = Probe(nodes, data, training=True)
    cosines = a @ b.T / np.outer(*np.linalg.norm([a, b], axis=2))
    expected = -np.diag(special.log_softmax(cosines / 0.5, 1))
    np.testing.assert_allclose(probe.values["pairs"].rows, expected)
    for name in nodes:
        probe.assert_gradient(name)


def test_a_draw_goes_by_the_record_and_the_seed_and_needs_no_stream():
    model, data = model_of({"z": "random_normal(2)"}, DATA.streams), DATA

    def drawn(size, seed=0):
        parts = Evaluation(seed=seed).predict(model, data, ["z"], minibatch_size=size)
        return np.concatenate([part.values["z"].rows for part in parts])

    assert len(np.unique(drawn(4000), axis=0)) == COUNT
    np.testing.assert_allclose(drawn(4000), drawn(700), atol=1e-6)
    assert not np.allclose(drawn(4000), drawn(4000, seed=1))


def test_an_exported_model_draws_for_each_record():
    model = model_of({"z": "random_normal([2])", "u": "random_uniform(number)"}, DATA.streams)
    run = onnx_runner(to_onnx(model, ["z", "u"]).SerializeToString())
    drawn = run({"number": np.zeros(COUNT, np.float32)})
    assert drawn["z"].shape == (COUNT, 2)
    assert [drawn["z"].std(), drawn["u"].mean()] == pytest.approx([1, 0.5], abs=0.1)
    assert onnx_runner(to_onnx(model, ["z"]).SerializeToString())({})["z"].shape == (1, 2)


def test_a_generator_writes_another_sample_for_each_record(cli):
    nodes = {"z": "(x + random_normal(x) * training()) @ W", "made": "random_normal([3]) @ W"}
    write = {"data": "train", "output_nodes": ["made"], "writer": "npz", "output_path": "made.npz"}
    experiment = regression(network={"nodes": nodes}, command=["train", "write"], write=write)
    cli(experiment)
    assert len(np.unique(np.load("made.npz")["made"], axis=0)) == len(X)
    cli(experiment, "run_dir=parts", "command=train", "sgd.max_epochs=1")
    cli(experiment, "run_dir=parts", "command=train")
    assert model_bytes("parts") == model_bytes()


def test_a_criterion_of_noise_alone_is_drawn_for_each_record(cli):
    nodes = {"z": "random_uniform([]) + reduce_sum(W)", "loss": "z"}
    cli(regression(network={"nodes": nodes}, sgd={"max_epochs": 1, "learning_rate": 1e-9}))
    assert losses()[0] - tensors()["W"].sum() == pytest.approx(0.5, abs=0.25)
    assert result()["epochs"][0]["samples"] == len(X)


def test_a_short_minibatch_has_only_its_own_records(cli):
    nodes = {"loss": "contrastive(z, y, 1)", "mixed": "reduce_sum(partner(y))"}
    network, sgd = {"nodes": nodes, "metrics": ["mixed"]}, {"max_epochs": 1, "learning_rate": 1e-12}
    cli(regression(network=network, sgd=sgd))
    z, y = (v / np.linalg.norm(v, axis=1)[:, None] for v in (X @ tensors()["W"], Y))
    parts = [-np.trace(special.log_softmax(z[i : i + 8] @ y[i : i + 8].T, 1)) for i in (0, 8, 16)]
    assert losses() + losses(node="mixed") == pytest.approx([sum(parts) / 22, Y.sum() / 22])
    refused = cli("check", "x.yaml", "sgd.minibatch_size=1", status=2).err
    assert "leaves the contrastive in loss one record at a time" in refused
