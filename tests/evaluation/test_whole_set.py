"""Whole-set metrics in experiments: their values, what watches them, and their refusals."""

import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import special, stats
from sklearn import metrics as sk

import expctl
from expctl.core.errors import ExpctlError
from expctl.core.plugins import Registry
from expctl.evaluation.scoring import Evaluation
from expctl.graph import functions
from expctl.graph.analysis.directions import directions
from expctl.metrics import base
from tests.actions.tools import results
from tests.backends.computing import data_set, model_of, per_record, per_step

RNG = np.random.default_rng(0)
X = np.round(RNG.normal(size=(90, 2)), 2)
TRUE = (X @ [1, -1] + RNG.normal(size=90) > 0.8) * 1
PARTS = {"train": slice(0, 40), "validation": slice(40, 65), "test": slice(65, 90)}

EXPERIMENT = """\
command: [train, test]
run_dir: out
precision: double
reader:
  files: {train: train.csv, validation: validation.csv, test: test.csv}
  streams:
    x: {columns: [a, b]}
    labels: {columns: [kind], categorical: true}
network:
  nodes:
    z: dense(x, 2)
    ce: cross_entropy_with_softmax(labels, z)
    auc: auc(labels, z)
    f1: f1(labels, z, 'binary')
    perplexity: perplexity(labels, z)
  criterion: ce
  metrics: [auc, f1, perplexity]
  outputs: [z]
sgd: {max_epochs: 4, minibatch_size: 4, learning_rate: 2}
"""


@pytest.fixture
def experiment():
    for name, part in PARTS.items():
        rows = [f"{a},{b},{'ny'[c]}" for (a, b), c in zip(X[part], TRUE[part], strict=True)]
        Path(f"{name}.csv").write_text("\n".join(["a,b,kind", *rows]))
    Path("e.yaml").write_text(EXPERIMENT)
    return "e.yaml"


def expected(path, part):
    w, true = load_file(path), TRUE[PARTS[part]]
    p = special.softmax(X[PARTS[part]] @ w["z.W"] + w["z.b"], 1)[:, 1]
    ce, auc = sk.log_loss(true, p), sk.roc_auc_score(true, p)
    return {"ce": ce, "auc": auc, "f1": sk.f1_score(true, p > 0.5), "perplexity": np.exp(ce)}


def test_validation_cv_and_best_go_by_whole_set_metrics(cli, experiment):
    more = ["command=[train,cv,test]", "test.model_path=best:cv.auc", "test.minibatch_size=7"]
    log = cli(experiment, *more).err
    train, cv, test = (results()[name] for name in ("train", "cv", "test"))
    wanted = [expected(model["path"], "validation") for model in cv["models"]]
    for epoch, model, scores in zip(train["epochs"], cv["models"], wanted, strict=True):
        assert list(epoch["metrics"]) == ["ce"]
        assert epoch["validation"] == pytest.approx(scores) == model["metrics"]
    for name, pick in {"auc": np.argmax, "f1": np.argmax, "perplexity": np.argmin}.items():
        best = 1 + pick([round(scores[name], 12) for scores in wanted])
        assert train["best"][name]["epoch"] == cv["best"][name]["epoch"] == best
    assert test["metrics"] == pytest.approx(expected(cv["best"]["auc"]["path"], "test"))
    assert f"auc = {test['metrics']['auc']:.8f} * 25" in log
    with pytest.raises(ExpctlError, match="auc is a score of a whole data set"):
        expctl.load_model("out/model.safetensors").predict({"x": X}, nodes=["auc"])


def test_an_undefined_score_is_null_with_its_reason(cli, experiment):
    Path("test.csv").write_text("a,b,kind\n1,2,n\n2,1,n\n")
    log = cli(experiment, "sgd.max_epochs=1", "test.eval_nodes=[auc]").err
    assert "auc is undefined, since a label is the same for all samples" in log
    assert results()["test"]["metrics"] == {"auc": None}
    assert results()["test"]["samples"] == 2


WHOLE = "is a score of a whole data set"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["network.criterion=auc"], f"network.criterion auc {WHOLE}"),
        (["network.outputs=[auc]"], f"network.outputs auc {WHOLE}"),
        (["network.nodes.more=1 - auc"], f"auc {WHOLE}"),
        (["network.nodes.auc=100 * auc(labels, z)"], rf"auc\(labels, z\) {WHOLE}"),
        (["command=[train,write]", "write.output_nodes=[f1]"], f"output_nodes f1 {WHOLE}"),
        (["objective=train.auc"], "there is no train.auc; there are validation.auc"),
        (
            ["sgd.auto_adjust={rate: after_epoch, metric: auc, use_validation: false}"],
            "auc is scored only on a validation set",
        ),
        (["network.nodes.auc=auc(labels, z[:1])"], r"labels is \[2\] but z\[:1\] is \[1\]"),
        (["network.nodes.auc=auc(x[:1], z[:1])"], "or multilabel=true"),
        (["network.nodes.f1=f1(labels, z, average=mean)"], "it should be 'macro'"),
        (["network.nodes.f1=span_f1(labels, z)"], "it scores sequences"),
        (["network.nodes.f1=rmse(z.b, z.b)"], "none of its arguments depends on a stream"),
    ],
)
def test_misuse_is_refused_before_anything_runs(cli, experiment, overrides, message):
    assert re.search(message, " ".join(cli("check", experiment, *overrides, status=2).err.split()))


def test_span_f1_refuses_other_names_than_tags(cli):
    Path("t.conll").write_text("Ada PER\nflew O\n\nwe O\n")
    reader = "{files: {train: t.conll}, streams: {tags: {column: 1, categorical: true}}}"
    nodes = (
        "{z: 'dense(tags, 2)', ce: 'cross_entropy_with_softmax(tags, z)', f: 'span_f1(tags, z)'}"
    )
    Path("e.yaml").write_text(
        f"reader: {reader}\nnetwork: {{nodes: {nodes}, criterion: ce, metrics: [f]}}\n"
        "sgd: {max_epochs: 1, learning_rate: 1}\ncommand: train"
    )
    assert "the tag 'PER' is not O, B-<type> or I-<type>" in cli("check", "e.yaml", status=2).err


def test_arguments_of_other_axes_and_shapes_are_aligned_with_the_samples():
    steps = [RNG.normal(size=(n, 1)) for n in (3, 1, 0, 4)]
    level = RNG.normal(size=4)
    data = data_set(y=per_step(steps), level=per_record(level))
    model = model_of({"a": "rmse(y, level)", "b": "mae(level, 0.5)"}, data.streams)
    scores = Evaluation("double").score(model, data, ["a", "b"], minibatch_size=4)
    a = sk.root_mean_squared_error(np.concatenate(steps), level.repeat([3, 1, 0, 4]))
    assert scores.values == pytest.approx({"a": a, "b": abs(level - 0.5).mean()})
    assert scores.counts == {"a": 8, "b": 4}


def test_means_and_whole_set_metrics_are_resampled_by_record():
    wrong = np.arange(60) % 5 == 0
    labels, z = np.eye(2)[[0] * 60], np.eye(2)[wrong * 1]
    nodes = {"err": "classification_error(labels, z)", "hits": "accuracy(labels, z)"}

    def intervals(data, **options):
        model = model_of(nodes, data.streams)
        scores = Evaluation("double").score(model, data, [*nodes], resampled=True, **options)
        return np.array([scores.estimates[name].interval() for name in nodes])

    alone = intervals(data_set(labels=per_record(labels, sparse=True), z=per_record(z)))
    wilson = stats.binomtest(12, 60).proportion_ci(method="wilson")
    assert alone == pytest.approx(np.array([wilson, 1 - np.array(wilson)[::-1]]), abs=0.01)
    tripled = {"labels": labels.repeat(3, 0), "z": z.repeat(3, 0)}
    sequences = data_set(**{name: per_step(np.split(x, 60)) for name, x in tripled.items()})
    assert intervals(sequences, minibatch_size=20) == pytest.approx(alone)


@pytest.fixture
def install(monkeypatch):
    """Makes one file a package, with entry points of one group."""

    def installed(group, entries, code):
        Path("lab-1.dist-info").mkdir()
        Path("lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
        Path("lab-1.dist-info/entry_points.txt").write_text(f"[{group}]\n{entries}\n")
        Path(f"lab_{group.removeprefix('expctl.')}.py").write_text(code)
        monkeypatch.syspath_prepend(Path.cwd())
        monkeypatch.setattr(base, "_INSTALLED", Registry("expctl.metrics", {}))
        monkeypatch.setattr(functions, "_PLUGINS", Registry("expctl.ops", {}))
        monkeypatch.setattr(functions, "_OWN", {})

    return installed


def test_the_manuals_metric_is_one_file_and_hides_a_built_in(install):
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
    [code] = re.findall(r"```python\n# lab/metrics.py\n(.*?)```", page, re.DOTALL)
    install("expctl.metrics", "mae = lab_metrics:ErrorQuantile", code)
    data = data_set(a=per_record(X[:, 0]), b=per_record(X[:, 1:]))
    model = model_of({"mae": "mae(a, b, q=0.9)"}, data.streams)
    scores = Evaluation("double").score(model, data, ["mae"], minibatch_size=7, resampled=True)
    assert scores.values["mae"] == np.quantile(abs(X[:, 0] - X[:, 1]), 0.9)
    low, high = scores.estimates["mae"].interval()
    assert low < scores.values["mae"] < high
    assert directions(model.graph) == {"mae": "lower"}


OWN_LAYERS = """
from expctl.graph.functions import layer
from expctl.graph.symbols import Scope, Symbol

@layer(owns=False)
def accuracy(net: Scope, x: Symbol) -> Symbol:
    return x * 2

@layer(owns=False)
def normalize(net: Scope, x: Symbol) -> Symbol:
    return x + 1
"""


def test_a_users_names_hide_built_ins(install):
    entries = "accuracy = lab_ops:accuracy\nnormalize = lab_ops:normalize"
    install("expctl.ops", entries, OWN_LAYERS)
    data = data_set(x=per_record(X[:, 0]))
    model = model_of(
        {"y": "twice(rmse(accuracy(normalize(x))), tanh) * precision"},
        data.streams,
        macros={"rmse(x)": "x * x", "twice(x, f1)": "f1(f1(x))"},
        vars={"precision": 3},
    )
    wanted = 3 * np.tanh(np.tanh((2 * (X[:, 0] + 1)) ** 2)).mean()
    assert Evaluation("double").score(model, data, ["y"]).values == pytest.approx({"y": wanted})


def test_steps_that_a_node_does_not_count_stay_out_of_its_resamples():
    labels = per_step([np.eye(3)[[0, 1] + [2] * ignored] for ignored in range(6)])
    data = data_set(labels=labels, z=per_step([np.eye(3)[[0, 0]]] * 6, "frames"))
    model = model_of({"edits": "edit_distance_error(labels, z, ignore=2)"}, data.streams)
    scores = Evaluation("double").score(model, data, ["edits"], resampled=True)
    assert scores.estimates["edits"].interval() == pytest.approx((0.5, 0.5))
