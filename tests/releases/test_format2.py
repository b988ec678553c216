"""What version 0.2.0 stored opens whole, and goes on as it would have gone on there."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import expctl
from expctl.sweeps.workers.task import run_trial
from tests.runs.support import read_json
from tests.sweeps.conftest import Here


@pytest.fixture(autouse=True)
def _stored(monkeypatch):
    shutil.copytree(Path(__file__).parent / "format2", ".", dirs_exist_ok=True)
    monkeypatch.setattr("expctl.sweeps.resume.make_workers", lambda *_: [Here(run_trial)])


def assert_ends_alike(name):
    resumed = load_file(f"half/{name}/model.safetensors")
    # Another processor rounds otherwise.
    for node, value in load_file(f"whole/{name}/model.safetensors").items():
        np.testing.assert_allclose(resumed[node], value, rtol=1e-6, atol=1e-8, err_msg=node)


def assert_tables_alike(found, expected):
    pd.testing.assert_frame_equal(pd.read_csv(found), pd.read_csv(expected), rtol=1e-5)


@pytest.mark.parametrize("name", ["table", "text", "lora"])
def test_a_run_goes_on_as_it_began(cli, name):
    assert "Continuing with epoch 3" in cli("resume", f"half/{name}").err
    assert_ends_alike(name)
    if name != "lora":
        expected = expctl.load_run(f"whole/{name}")["test"].metrics
        assert expctl.load_run(f"half/{name}")["test"].metrics == pytest.approx(expected)


def test_a_model_alone_answers_raw_records(cli):
    shutil.move("whole/table/model.safetensors", "copy.safetensors")
    cli("predict", "copy.safetensors", "table.csv", "-o", "again.csv")
    assert_tables_alike("again.csv", "answers.csv")


def test_a_language_model_writes_what_it_wrote(cli):
    cli("text.yaml", "command=generate", "model_path=whole/text/model.safetensors", "run_dir=out")
    assert Path("out/generate.txt").read_text() == Path("whole/text/generate.txt").read_text()


def test_a_halving_sweep_promotes_the_same_trials(cli):
    cli("resume", "half/halving")
    half, whole = (read_json(f"{kind}/halving/summary.json") for kind in ("half", "whole"))
    assert [t["status"] for t in half["trials"]] == [t["status"] for t in whole["trials"]]
    for row in whole["ranking"]:
        assert_ends_alike(f"halving/{row['trials'][0]}")
    assert len(whole["ranking"]) == 2
    assert "Continuing with epoch 3" in Path("half/halving/2/logs/rank0.log").read_text()


def test_folds_give_the_same_predictions(cli):
    cli("resume", "half/folds")
    assert "Continuing with epoch 2" in Path("half/folds/1/logs/rank0.log").read_text()
    assert_tables_alike("half/folds/out_of_fold.csv", "whole/folds/out_of_fold.csv")
