"""`test`, `cv`, and `best:`."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from expctl.runs.records.results import scores as run_scores
from tests.backends.formulas import softmax
from tests.training.running import W, X, Y, plain_epoch, regression, result, write_ctf


def mean_loss(w, targets=Y, count=22):
    return np.sum((X @ w - targets)[:count] ** 2) / count


def classifier(**test):
    """Untrained, and right or wrong as the first three numbers of a row have it."""
    rows = [f"{','.join(map(str, x))},{'abc'[n % 3]}" for n, x in enumerate(X)]
    Path("t.csv").write_text("\n".join(["p,q,r,kind", *rows]))
    streams = {
        "x": {"columns": "rest"},
        "y": {"shape": ..., "columns": ["kind"], "categorical": True},
    }
    nodes = {
        "z": "x",
        "loss": "cross_entropy_with_softmax(y, z)",
        "errs": "classification_error(y, z)",
    }
    return regression(
        command="test",
        model_path=None,
        reader={"files": {"train": ..., "test": "t.csv"}, "streams": streams},
        network={"nodes": nodes, "metrics": ["errs"]},
        test=test,
    )


def test_results_and_log_lines(cli):
    err = cli(classifier(minibatch_size=5, log_first=1, log_every=3)).err
    truth = np.arange(22) % 3
    ce, wrong = -np.log(softmax(X)[np.arange(22), truth]), X.argmax(1) != truth
    assert result("test")["metrics"] == pytest.approx({"loss": ce.mean(), "errs": wrong.mean()})
    assert result("test")["samples"] == 22
    assert re.findall(r"^Minibatch\[(.*?)\]", err, re.MULTILINE) == ["1-1", "2-3"]
    assert f"Minibatch[2-3]: loss = {ce[5:15].mean():.8f} * 10" in err
    assert (
        f"Final Results: Minibatch[1-5]: loss = {ce.mean():.8f} * 22; "
        f"perplexity = {np.exp(ce.mean()):.8f}; errs = {100 * wrong.mean():.3f}% * 22"
    ) in err


def test_confusion(cli):
    cli(classifier(confusion=True, epoch_size=20))
    truth, guess = np.arange(20) % 3, X[:20].argmax(1)
    found = result("test")["confusion"]
    assert found["labels"] == ["a", "b", "c"]
    counts = [[np.sum((truth == i) & (guess == j)) for j in range(3)] for i in range(3)]
    assert found["matrix"] == counts
    precision = np.array([np.mean(truth[guess == i] == i) for i in range(3)])
    recall = np.array([np.mean(guess[truth == i] == i) for i in range(3)])
    assert_allclose([found["precision"], found["recall"]], [precision, recall])
    assert_allclose(found["f1"], 2 * precision * recall / np.maximum(precision + recall, 1e-9))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("test.eval_nodes=[los]", "did you mean loss?"),
        ("test.eval_nodes=[z]", "not one number per sample"),
        ("test.confusion=z", "needs a classification_error"),
        ("test.data=held", "reads the data set held"),
        ("model_path=none.safetensors", "there is no model none.safetensors"),
        ("model_path=best:train", "not an earlier cv"),
        ("command=cv", "cv needs the path"),
    ],
)
def test_refusals(cli, override, message):
    assert message in cli(classifier(), override, status=2).err


def test_cv_finds_the_best_epoch_for_later_commands(cli):
    weights = [W]
    for _ in range(5):
        weights.append(plain_epoch(weights[-1], 0.1 / 8)[0])
    write_ctf("validation.ctf", x=X, y=X @ weights[2])
    config = regression(
        command=["train", "cv", "odd", "by_cv", "by_size", "by_training"],
        reader={"files": {"validation": "validation.ctf", "test": "train.ctf"}},
        network={"nodes": {"gap": "-loss"}, "metrics": ["gap"]},
        sgd={"max_epochs": 5},
        cv={"maximize": ["loss"]},
        odd={"action": "cv", "interval": [3, 2, 7], "eval_nodes": ["loss"]},
        by_cv={"action": "test", "model_path": "best:odd.loss", "epoch_size": 10},
        by_size={"action": "test", "model_path": "best:cv.gap"},
        by_training={"action": "test", "model_path": "best:train"},
    )
    assert "model.epoch7.safetensors does not exist" in cli(config).err
    scores = [mean_loss(w, X @ weights[2]) for w in weights]
    assert_allclose([m["metrics"]["loss"] for m in result("cv")["models"]], scores[1:], atol=1e-12)
    assert [model["epoch"] for model in result("odd")["models"]] == [3, 5]
    worst = 1 + np.argmax(scores[1:])
    assert result("cv")["best"]["loss"]["epoch"] == worst != 2
    assert run_scores([result("cv")])["cv.loss"] == pytest.approx(scores[worst])
    for command, epoch, count in [("by_cv", 3, 10), ("by_size", 2, 22), ("by_training", 2, 22)]:
        assert result(command)["model"].endswith(f"model.epoch{epoch}.safetensors")
        assert_allclose(result(command)["metrics"]["loss"], mean_loss(weights[epoch], count=count))
    err = cli(
        config, "run_dir=new", "by_cv.model_path=best:odd.gap", "odd.maximize=[gap]", status=2
    ).err
    assert re.search(r"odd\.maximize +gap is not among loss", err)
    assert "odd scores loss, not gap" in err
