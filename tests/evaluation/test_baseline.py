"""The intervals and the baseline of `test`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import optimize, special, stats
from sklearn import metrics as sk

from tests.actions.tools import results

RNG = np.random.default_rng(0)
KIND, X, Y = RNG.choice(3, 100, p=[0.2, 0.5, 0.3]), RNG.normal(size=100), RNG.exponential(3, 100)
TRAIN, TEST = slice(0, 61), slice(61, 100)
SHARES = np.bincount(KIND[TRAIN]) / 61


def experiment(nodes, **more):
    """The first node is the criterion, and those of one letter are not scored."""
    for name, part in (("train", TRAIN), ("test", TEST)):
        rows = zip(X[part], Y[part], KIND[part], strict=True)
        Path(f"{name}.csv").write_text("x,y,kind\n" + "".join(f"{x},{y},{k}\n" for x, y, k in rows))
    streams = {
        name: {"columns": [name], "categorical": name == "kind"} for name in ("x", "y", "kind")
    }
    criterion, *metrics = (name for name in nodes if len(name) > 1)
    config = {
        "command": ["test"],
        "model_path": None,
        "run_dir": "out",
        "precision": "double",
        "reader": {"files": {"train": "train.csv", "test": "test.csv"}, "streams": streams},
        "network": {"nodes": nodes, "criterion": criterion, "metrics": metrics},
        "sgd": {"max_epochs": 1, "learning_rate": 0.1},
    }
    Path("e.yaml").write_text(yaml.safe_dump(config | more, sort_keys=False))
    return "e.yaml"


CLASSIFIER = {
    "z": "dense(x, 3)",
    "ce": "cross_entropy_with_softmax(kind, z)",
    "err": "classification_error(kind, z)",
    "auc": "auc(kind, z)",
    "f1": "f1(kind, z)",
    "size": "reduce_sum(square(x))",
}


def test_a_classifier_is_held_against_the_shares_of_its_training_labels(cli):
    path = "${run_dir}/model.safetensors"
    shown = cli(experiment(CLASSIFIER, command=["train", "test"], model_path=path)).text
    test, true = results()["test"], KIND[TEST]
    assert test["baseline"] == pytest.approx(
        {
            "ce": sk.log_loss(true, [SHARES] * 39),
            "err": np.mean(true != 1),
            "auc": 0.5,
            "f1": sk.f1_score(true, [1] * 39, average="macro"),
        }
    )
    assert list(test["intervals"]) == list(test["metrics"]) == list(CLASSIFIER)[1:]
    wilson = stats.binomtest(round(39 * test["metrics"]["err"]), 39).proportion_ci(method="wilson")
    assert test["intervals"]["err"] == pytest.approx(wilson, abs=0.02)
    assert "95% interval  [" in shown and "  baseline  " in shown and "~" not in shown

    again = ["command=test", "model_path=kept.safetensors"]
    Path("out/model.safetensors").rename("kept.safetensors")
    shutil.rmtree("out")
    Path("train.csv").write_text("x,y,kind\n1,1,0\n1,1,1\n1,1,2\n")
    cli("e.yaml", *again, "seed=5")
    assert results()["test"]["intervals"] == test["intervals"]
    assert "baseline" not in results()["test"], "these are not its training labels"
    Path("train.csv").unlink()
    cli("e.yaml", *again)
    assert "baseline" not in results()["test"]


def least(loss, size=1):
    return optimize.minimize(loss, np.ones(size), method="Nelder-Mead", tol=1e-10).x


@pytest.mark.parametrize(
    ("criterion", "prediction", "constant"),
    [
        ("squared_error(normalize(y), z)", "z / inv_std(y) + mean(y)", Y[TRAIN].mean()),
        ("squared_error(p, y)", "2 * z", Y[TRAIN].mean()),
        ("reduce_sum((z - y) ** 2)", "z", Y[TRAIN].mean()),
        ("reduce_sum(abs(y - z))", "z", np.median(Y[TRAIN])),
        ("huber(y, z, 2)", "z", least(lambda c: special.huber(2, Y[TRAIN] - c).sum())[0]),
        ("sigmoid_cross_entropy(y > 2, z)", "sigmoid(z)", np.mean(Y[TRAIN] > 2)),
        ("binary_cross_entropy(y > 2, sigmoid(z))", "z", special.logit(np.mean(Y[TRAIN] > 2))),
    ],
)
def test_the_constant_is_the_one_that_the_criterion_prefers(cli, criterion, prediction, constant):
    cli(experiment({"z": "dense(x, 1)", "p": prediction, "loss": criterion, "mae": "mae(y, p)"}))
    assert results()["test"]["baseline"]["mae"] == pytest.approx(abs(Y[TEST] - constant).mean())


def test_class_weights_and_smoothing_move_the_constant(cli):
    def loss(z, true):
        smoothed = 0.9 * np.eye(3)[true] + 0.1 / 3
        return np.mean(-(smoothed @ special.log_softmax(z)) * np.take([5, 1, 2], true))

    cli(experiment(CLASSIFIER | {"ce": "cross_entropy_with_softmax(kind, z, 0.1, [5, 1, 2])"}))
    best, found = least(lambda z: loss(z, KIND[TRAIN]), 3), results()["test"]["baseline"]
    assert found["ce"] == pytest.approx(loss(best, KIND[TEST]))
    assert found["err"] == pytest.approx(np.mean(KIND[TEST] != best.argmax()))


def test_a_tagger_is_held_against_its_commonest_tag(cli):
    Path("t.conll").write_text("a B-X\nb O\nc O\n\nb O\na B-X\n")
    streams = {name: {"column": n, "categorical": True} for n, name in enumerate(["x", "kind"])}
    reader = {"files": {"train": "t.conll", "test": "t.conll"}, "streams": streams}
    nodes = {"z": "dense(x, 2)", "ce": CLASSIFIER["ce"], "spans": "span_f1(kind, z)"}
    cli(experiment(nodes, reader=reader))
    wanted = {"ce": stats.entropy([2, 3]), "spans": 0}
    assert results()["test"]["baseline"] == pytest.approx(wanted)


def test_the_records_of_a_group_are_resampled_together(cli):
    config = experiment(CLASSIFIER)
    cli(config)
    alone, (header, *rows) = results()["test"], Path("test.csv").read_text().splitlines()
    copies = [f"{row},p{n}" for _ in range(5) for n, row in enumerate(rows)]
    Path("test.csv").write_text("\n".join([f"{header},patient", *copies]))
    Path("train.csv").write_text(
        Path("test.csv").read_text().replace(",p", ",q").replace("qatient", "patient")
    )
    cli(config, "reader.split.group=patient", "reader.holdout.validation=0.2")
    for name in ("ce", "err", "auc", "f1"):
        assert results()["test"]["intervals"][name] == pytest.approx(alone["intervals"][name])
