"""`ensemble`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import special
from sklearn import metrics as sk

import expctl
from expctl.core.errors import ExpctlError
from expctl.core.streams import Stream
from expctl.data.trained_reader import differing_keys
from expctl.evaluation.scoring import Evaluation
from expctl.graph.model import save_model
from expctl.graph.transforms.ensembles import ensemble_of
from tests.actions.tools import results
from tests.backends.computing import data_set, model_of, per_record, values
from tests.backends.exported import onnx_samples
from tests.data.helpers import source

RNG = np.random.default_rng(0)
X, TRUE, Y = RNG.normal(size=(20, 4)), RNG.integers(3, size=20), RNG.normal(5, 2, size=(20, 3))
DATA = data_set(x=per_record(X), labels=per_record(np.eye(3)[TRUE]), y=per_record(Y))


def members(nodes, **roles):
    """Of different widths, and with statistics of different halves of the data."""
    found = {}
    for number in range(3):
        model = model_of(
            {"z": f"dense(tanh(dense(x, {number + 2})), 3)", **nodes}, DATA.streams, **roles
        )
        half = data_set(y=per_record(Y[number::2]))
        found[f"m{number}"] = Evaluation("double").precomputed(model, half, [*nodes])
    return found


def mean_of(models, name):
    return np.mean([values(model, DATA, [name])[name].rows for model in models.values()], 0)


def scores(model):
    return Evaluation("double").score(model, DATA, model.graph.reported).values


CLASSIFIER = {
    "p": "softmax(z)",
    "choice": "argmax(z)",
    "ce": "cross_entropy_with_softmax(labels, z)",
    "err": "classification_error(labels, z)",
    "loss": "ce + reduce_sum(square(z.W))",
}


@pytest.mark.parametrize("outputs", [["p", "choice"], ["z"], []])
def test_outputs_are_the_mean_and_the_scores_are_those_of_the_mean(outputs):
    models = members(CLASSIFIER, criterion="ce", metrics=["err", "loss"], outputs=outputs)
    ensemble = ensemble_of(models)
    p = mean_of(models, "p") if "p" in outputs else special.softmax(mean_of(models, "z"), 1)
    wanted = {"ce": sk.log_loss(TRUE, p), "err": np.mean(p.argmax(1) != TRUE)}
    assert scores(ensemble) == pytest.approx(wanted)
    assert ensemble.graph.outputs == tuple(outputs)
    if "p" in outputs:
        exported = onnx_samples(ensemble, outputs, {"x": X})
        assert exported["p"] == pytest.approx(p, rel=1e-4)
        assert (exported["choice"] == p.argmax(1)).all()
        nested = ensemble_of({"all": ensemble, "one": models["m0"]})
        assert mean_of({"": nested}, "p") == pytest.approx(
            (p + mean_of({"": models["m0"]}, "p")) / 2
        )


def test_a_regression_is_averaged_in_the_targets_own_unit():
    nodes = {"p": "z / inv_std(y) + mean(y)", "loss": "squared_error(normalize(y), z)"}
    models = members(nodes | {"mae": "mae(y, p)"}, criterion="loss", metrics="mae", outputs="p")
    errors = Y - mean_of(models, "p")
    loss = ((errors / Y[::2].std(0)) ** 2).sum(1).mean()
    assert scores(ensemble_of(models)) == pytest.approx({"loss": loss, "mae": abs(errors).mean()})


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        (Stream((4,), labels=tuple("abcd")), "x has other classes or words"),
        (Stream((4,), encoding={"fill": 1}), "x is encoded otherwise in b than in a"),
    ],
)
def test_members_with_other_encodings_are_refused(stream, message):
    a, b = (model_of({"z": "dense(x, 2)"}, {"x": x}, outputs="z") for x in (Stream((4,)), stream))
    with pytest.raises(ExpctlError, match=message):
        ensemble_of({"a": a, "b": b})


def test_a_sweeps_models_are_one_model_that_is_never_scored_on_their_records(cli, tiny):
    config = tiny(
        "ensemble: {models: sweep}\ntest: {model_path: '${run_dir}/ensemble.safetensors'}"
    )
    cli("-m", config, "command=train", "seed=1,2", "run_dir=sweep", "sweep.workers=1")
    cli(config, "command=[ensemble,test]", "run_dir=out")
    paths = results()["ensemble"]["members"]
    assert [Path(path).parent.name for path in paths] == ["0", "1"]
    z = [
        expctl.load_model(x).predict({"x": X[:, :2]})["z"]
        for x in (*paths, "out/ensemble.safetensors")
    ]
    assert z[2] == pytest.approx((z[0] + z[1]) / 2, abs=1e-6)
    assert (
        {"ce", "err"} == results()["test"]["metrics"].keys() == results()["test"]["baseline"].keys()
    )

    cli(config, "command=train", "reader.split.seed=2", "run_dir=other")
    shutil.copy("other/model.safetensors", "stranger.safetensors")
    both = "ensemble.models=['sweep/*/model.safetensors',stranger.safetensors]"
    refusal = cli(config, "command=[ensemble,test]", both, "run_dir=leak", status=2).err
    assert "the model was trained on" in refusal
    for models, message in (("other", "needs several"), ("'none*'", "no trained model at none*")):
        assert message in cli(config, "command=ensemble", f"ensemble.models={models}", status=2).err


@pytest.mark.parametrize(
    ("keys", "differing"),
    [
        ({"flip": True, "brightness": 0.2}, []),
        ({"mean": 127.5}, ["reader.streams.x.mean"]),
        ({"bgr": True, "side_ratio": 0.8}, ["reader.streams.x.bgr", "reader.streams.x.side_ratio"]),
    ],
)
def test_members_may_differ_in_augmentation_but_not_in_what_a_picture_becomes(keys, differing):
    Path("pictures/cat").mkdir(parents=True)
    Image.new("RGB", (4, 4)).save("pictures/cat/0.png")
    a, b = (
        source("pictures", {"x": {"shape": [4, 4, 3], **own}}).describe("train", ["x"])["x"]
        for own in ({}, keys)
    )
    assert differing_keys(a, b) == differing


def test_members_that_read_other_arrays_as_one_stream_are_refused(cli):
    np.savez("d.npz", x=X, other=-X)
    for name, keys in {"a": {}, "b": {"alias": "other"}, "c": {"alias": "x"}}.items():
        streams = source("d.npz", {"x": keys}).describe("train", ["x"])
        save_model(f"{name}.safetensors", model_of({"z": "dense(x, 2)"}, streams, outputs="z"))
    Path("e.yaml").write_text("command: ensemble")
    cli("e.yaml", "ensemble.models=[a.safetensors,c.safetensors]")
    refusal = cli("e.yaml", "ensemble.models=[a.safetensors,b.safetensors]", status=2).err
    assert "differ in reader.streams.x.alias" in refusal
