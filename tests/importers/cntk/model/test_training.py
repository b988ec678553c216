"""An imported model scores and trains further."""

import json
from pathlib import Path

import numpy as np
import pytest

from expctl.graph.model import load_model
from tests.backends.exported import save_records
from tests.importers.cntk.model.recorded import RECORDED, saved


def results(cli, name, experiment):
    Path("x.model").write_bytes(saved(name))
    cli("import", "x.model", "-o", "x.safetensors")
    streams = save_records("x.npz", load_model("x.safetensors").graph, RECORDED[name]["inputs"])
    reader = {"files": {"train": "x.npz", "test": "x.npz"}, "streams": streams}
    sgd = {"max_epochs": 3, "minibatch_size": 64, "learning_rate": 0.002}
    Path("x.yaml").write_text(json.dumps({"reader": reader, "sgd": sgd, **experiment}))
    cli("x.yaml", "run_dir=run")
    return json.loads(Path("run/results.json").read_text())["results"]


def test_its_own_criterion_scores_as_in_cntk(cli):
    (test,) = results(cli, "classifier", {"command": "test", "model_path": "x.safetensors"})
    expected = {name: np.mean(RECORDED["classifier"]["outputs"][name]) for name in ("ce", "errs")}
    assert test["metrics"] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("name", ["conv_norm_all", "bigru"])
def test_an_added_criterion_trains_every_parameter(cli, name):
    step = {"add": {"loss": "reduce_sum(square(out0))"}, "criterion": "loss"}
    experiment = {
        "command": ["edit", "train"],
        "edit": {"model_path": "x.safetensors", "steps": [step]},
        "train": {"init_from": "${run_dir}/edit.safetensors"},
    }
    losses = [epoch["metrics"]["loss"] for epoch in results(cli, name, experiment)[1]["epochs"]]
    assert losses[0] > losses[1] > losses[2]
    before, after = load_model("x.safetensors"), load_model("run/model.safetensors")
    # Batch normalisation cancels the bias before it.
    for stored in before.tensors.keys() - {"convolution1.b"}:
        assert not np.array_equal(before.tensors[stored], after.tensors[stored]), stored
