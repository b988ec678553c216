"""A model and a half-finished run of format 1, which every version must read."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import expctl
from expctl.cli.main import main
from tests.runs.support import read_json


@pytest.fixture(autouse=True)
def _stored():
    shutil.copytree(Path(__file__).parent / "stored", ".", dirs_exist_ok=True)


def test_the_stored_model_predicts():
    values, x = load_file("model.safetensors"), np.load("test.npz")["x"]
    expected = np.tanh(x @ values["h.W"] + values["h.b"]) @ values["z.W"] + values["z.b"]
    got = expctl.load_model("model.safetensors").predict({"x": x})["z"]
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_the_stored_half_finished_run_resumes_to_the_stored_model(capfd):
    assert len(expctl.load_run("half")["train"].epochs) == 2
    assert main(["report", "half"]) == 0 and main(["resume", "half"]) == 0
    assert "Continuing with epoch 3" in capfd.readouterr().err
    resumed = load_file("half/model.safetensors")
    # Another processor rounds otherwise.
    for name, value in load_file("model.safetensors").items():
        np.testing.assert_allclose(resumed[name], value, atol=1e-5)
    expected = read_json("whole.json")["results"][1]["metrics"]
    assert expctl.load_run("half")["test"].metrics == pytest.approx(expected, abs=1e-5)
