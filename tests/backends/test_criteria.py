"""Smoothing, class weights, and the criteria on logits and for outliers."""

import numpy as np
import pytest
from scipy import special
from sklearn.utils.class_weight import compute_class_weight

from expctl.core.errors import Refusal
from expctl.evaluation.scoring import Evaluation
from expctl.graph.analysis.directions import directions
from tests.backends.computing import Probe, data_set, model_of, per_record, values
from tests.backends.exported import onnx_samples

RNG = np.random.default_rng(0)
TRUE = np.array([0, 0, 0, 0, 1, 2, 2])
LABELS, Z, Y = np.eye(3)[TRUE], RNG.normal(size=(7, 3)) * 2, RNG.normal(size=(7, 3))
GIVEN = {"labels": LABELS, "z": Z, "y": Y, "one": Y[:, 0]}
DATA = data_set(**{name: per_record(x, sparse=name == "labels") for name, x in GIVEN.items()})


def entropy(smoothing=0.0, weights=(1, 1, 1)):
    smoothed = (1 - smoothing) * LABELS + smoothing / 3
    return -(smoothed * special.log_softmax(Z, 1)).sum(1) * np.take(weights, TRUE)


def on_logits(z):
    return -(LABELS * special.log_expit(z) + (1 - LABELS) * special.log_expit(-z)).sum(1)


CE = "cross_entropy_with_softmax(labels, z, {})".format
EXPECTED = {
    CE("smoothing=0.2"): entropy(0.2),
    CE("class_weights=[0.5, 0, 3]"): entropy(0, [0.5, 0, 3]),
    CE("0.1, [1, 2, 3]"): entropy(0.1, [1, 2, 3]),
    "sigmoid_cross_entropy(labels, z)": on_logits(Z),
    "sigmoid_cross_entropy(labels, 500 * z)": on_logits(500 * Z),
    "huber(y, z)": special.huber(1, Y - Z).sum(1),
    "huber(z[:1], one, delta=2.5)": special.huber(2.5, Y[:, 0] - Z[:, 0]),
}
NODES = {f"n{number}": text for number, text in enumerate(EXPECTED)}


def test_values_directions_and_export():
    model = model_of(NODES, DATA.streams)
    found, exported = values(model, DATA, [*NODES]), onnx_samples(model, [*NODES], GIVEN)
    for name, text in NODES.items():
        assert found[name].rows == pytest.approx(EXPECTED[text], rel=1e-9), text
        assert exported[name] == pytest.approx(EXPECTED[text], rel=1e-4, abs=1e-5), text
    assert directions(model.graph) == dict.fromkeys(NODES, "lower")


def test_gradients():
    smooth = {name: text for name, text in NODES.items() if "500" not in text}
    probe = Probe(smooth, DATA)
    for name in smooth:
        probe.assert_gradient(name)


def test_balanced_weights_are_those_of_the_training_data():
    model = model_of({"ce": CE("class_weights=balanced")}, DATA.streams)

    def losses(train):
        labels = data_set(labels=per_record(np.eye(3)[train], sparse=True))
        return values(Evaluation("double").precomputed(model, labels, ["ce"]), DATA, ["ce"])["ce"]

    train = [0, 1, 1, 1, 1, 1, 2, 2]
    weights = compute_class_weight("balanced", classes=np.arange(3), y=train)
    assert losses(train).rows == pytest.approx(entropy(0, weights))
    assert losses([0, 0, 1]).rows == pytest.approx(entropy(0, [0.5, 1, 1]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CE("class_weights=[1, 2]"), "there are 2 class_weights for 3 classes"),
        (CE("class_weights=[1, -2, 1]"), "cannot be negative"),
        (CE("class_weights=even"), "it should be 'balanced'"),
        (CE("smoothing=1"), "less than 1"),
        ("cross_entropy_with_softmax(one, z, 0.1)", "class numbers need `categorical: true`"),
        ("huber(y, z[:2])", r"y is \[3\] but z\[:2\] is \[2\]"),
    ],
)
def test_misuse_is_refused(text, message):
    with pytest.raises(Refusal, match=message):
        model_of({"loss": text}, DATA.streams)
