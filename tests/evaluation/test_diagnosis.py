"""What `test` stores for the report and for comparisons."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from expctl.evaluation.curves import ClassCurves
from expctl.evaluation.diagnosis import Diagnosis
from expctl.evaluation.scoring import Evaluation
from expctl.parallel.communicator import Communicator
from tests.backends.computing import data_set, model_of, per_record, per_step


def curves_of(labels, z, scale="softmax"):
    """In two parts, as two ranks would see them."""
    first, second = (ClassCurves(scale, [f"c{n}" for n in range(z.shape[1])]) for _ in range(2))
    first.update(labels[:70], z[:70])
    second.update(labels[70:], z[70:])
    first.merge(second)
    return first.result()


def assert_on(points, xs, ys):
    gaps = np.abs(np.array(points)[:, None] - np.stack([xs, ys], 1)).max(2).min(1)
    assert len(points) > 30 and gaps.max() < 1e-4


@pytest.mark.parametrize(
    ("classes", "scale"), [(2, "softmax"), (3, "softmax"), (1, "logits"), (2, "logits")]
)
def test_curves_lie_on_those_of_scikit_learn(classes, scale):
    random = np.random.default_rng(0)
    z = random.normal(size=(600, classes))
    noisy = z + random.normal(size=z.shape)
    is_softmax = scale == "softmax"
    labels = np.eye(classes)[noisy.argmax(1)] if is_softmax else (noisy > 1) * 1.0
    p = special.softmax(z, 1) if is_softmax else special.expit(z)
    found = curves_of(labels, z, scale)
    drawn = [1] if is_softmax and classes == 2 else list(range(classes))
    assert [curve["label"] for curve in found["curves"]] == [f"c{n}" for n in drawn]
    for n, curve in zip(drawn, found["curves"], strict=True):
        assert_on(curve["roc"], *sk.roc_curve(labels[:, n], p[:, n], drop_intermediate=False)[:2])
        precision, recall, _ = sk.precision_recall_curve(labels[:, n], p[:, n])
        assert_on(curve["precision_recall"][1:], recall, precision)
        area = sk.auc(*np.transpose(curve["roc"]))
        assert area == pytest.approx(sk.roc_auc_score(labels[:, n], p[:, n]), abs=3e-3)
    true, said = labels[:, drawn].ravel(), p[:, drawn].ravel()
    if classes == 3:
        true, said = labels.argmax(1) == p.argmax(1), p.max(1)
    rates, means = calibration_curve(true, said, n_bins=10)
    assert np.array(found["calibration"])[:, :2] == pytest.approx(np.c_[means, rates], abs=1e-4)


def diagnosed(nodes, columns, size=None):
    data = data_set(**columns)
    model = model_of(nodes, data.streams)
    diagnosis = Diagnosis(model, ["loss"], {"loss": "lower"})
    Evaluation().score(
        model, data, ["loss"], minibatch_size=size, resampled=True, diagnosis=diagnosis
    )
    return diagnosis.result(data, Communicator())


@pytest.mark.parametrize("loss", ["squared_error(z, y)", "reduce_sum(square(y - z))"])
def test_a_regression_keeps_one_sample_of_its_predictions_at_any_minibatch_size(loss):
    x = np.arange(1500.0)[:, None]
    nodes = {"z": "x + 0 * dense(x, 1)", "loss": loss}
    columns = {"x": per_record(x), "y": per_record(x + x % 700)}
    found = diagnosed(nodes, columns)
    assert found == diagnosed(nodes, columns, 400)
    target, prediction = np.transpose(found["numbers"]["points"][0])
    assert len(set(prediction)) == 1000 and (target == prediction + prediction % 700).all()
    assert stats.kstest(prediction / 1500, "uniform").pvalue > 0.5
    first, second, *_ = found["worst"]["records"]
    assert first == {"name": "699", "score": 699**2, "target": 1398, "prediction": 699}
    assert second["name"] == "1399"


def test_an_autoencoder_keeps_none_of_its_inputs():
    found = diagnosed({"loss": "squared_error(x, dense(x, 3))"}, {"x": per_record(np.eye(3))})
    assert found.keys() == {"worst"} and found["worst"]["records"][0].keys() == {"name", "score"}


@pytest.mark.parametrize(
    "loss", ["sigmoid_cross_entropy(y, x)", "binary_cross_entropy(y, sigmoid(x))"]
)
def test_a_yes_or_no_is_told_as_a_probability(loss):
    found = diagnosed({"loss": loss}, {"x": per_record([[2], [-1]]), "y": per_record([[0], [1]])})
    assert found["worst"]["records"][0]["prediction"] == pytest.approx(special.expit(2))
    assert found["classes"]["curves"][0]["roc"] == [[0, 0], [1, 0], [1, 1]]


def test_sequences_are_judged_by_their_mean():
    columns = {"x": per_step([[[1], [1], [4]], [[3]], [[0]]])}
    worst = diagnosed({"loss": "square(x)"}, columns)["worst"]["records"]
    assert [(r["name"], r["score"]) for r in worst] == [("1", 9), ("0", 6), ("2", 0)]


EXPERIMENT = """\
command: [train, test]
reader:
  files: {train: all.csv}
  holdout: {test: 0.5}
  streams:
    x: {columns: [a, b]}
    labels: {columns: [kind], categorical: true}
network:
  nodes:
    z: dense(x, 2)
    ce: cross_entropy_with_softmax(labels, z)
    auc: auc(labels, z)
  criterion: ce
  metrics: [auc]
sgd: {max_epochs: 1, minibatch_size: 10, learning_rate: 1}
"""


def test_runs_are_reported_and_compared_without_their_inputs(cli):
    random = np.random.default_rng(0)
    x = np.round(random.normal(size=(200, 2)), 6)
    true = (x @ [1, -1] + random.normal(size=200) > 0) * 1
    names = ["<b>no", "yes"]
    rows = [f"{a},{b},{names[c]}" for (a, b), c in zip(x, true, strict=True)]
    Path("all.csv").write_text("\n".join(["a,b,kind", *rows]))
    Path("e.yaml").write_text(EXPERIMENT)
    cli("e.yaml", "run_dir=good")
    cli("e.yaml", "run_dir=poor", "sgd.learning_rate=1e-6", "reader.streams.x.columns=[b]")
    cli("e.yaml", "run_dir=other", "reader.split.seed=2")

    (details,) = json.loads(Path("good/details.json").read_text())["tests"]
    w = load_file("good/model.safetensors")
    losses = -special.log_softmax(x @ w["z.W"] + w["z.b"], 1)[np.arange(200), true]
    for record in details["worst"]["records"]:
        row = int(record["name"]) - 1
        assert record["score"] == pytest.approx(losses[row], rel=1e-4)
        assert record["target"] == names[true[row]]
    page = Path("good/report.html").read_text()
    for part in ("ROC", "Calibration", "Worst records", "95%: ", "&lt;b&gt;no"):
        assert part in page
    assert not {f"{abs(value):.6f}" for value in x.ravel()} & {
        *re.findall(r"[\d.]+", page + str(details))
    }
    assert "resamples" not in Path("good/results.json").read_text()

    out = cli("compare", "good", "poor", "other", "good").out
    assert re.search(r"test.ce +\+0\.\d+ \[\+0\.\d+, \+0\.\d+\] +worse, beyond noise", out)
    assert "good and other were scored on different records" in out
    assert re.search(r"test.auc +\+0 \[\+0, \+0\] +equal", out)
    Path("poor/details.json").unlink()
    assert "poor has no stored resamples" in cli("compare", "good", "poor").out
