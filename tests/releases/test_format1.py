"""Runs and a sweep that the first release stopped halfway end as they would have ended there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import expctl
from expctl.core.schedules import Moment
from expctl.training.checkpoints.format1_rates import same_steps
from expctl.training.options import SgdOptions


@pytest.fixture(autouse=True)
def _stored():
    shutil.copytree(Path(__file__).parent / "format1", ".", dirs_exist_ok=True)


def assert_ends_alike(name):
    resumed = load_file(f"half/{name}/model.safetensors")
    for node, value in load_file(f"whole/{name}/model.safetensors").items():
        np.testing.assert_allclose(resumed[node], value, rtol=1e-7, atol=1e-10)
    expected = expctl.load_run(f"whole/{name}")["test"].metrics
    assert expctl.load_run(f"half/{name}")["test"].metrics == pytest.approx(expected)


@pytest.mark.parametrize("name", ["momentum", "curve", "table"])
def test_a_run_goes_on_as_it_began(cli, name):
    assert "Continuing with epoch 3" in cli("resume", f"half/{name}").err
    assert_ends_alike(name)
    # The folder is now of today's format, and still goes on.
    if name != "curve":
        assert "epoch 5" in cli("resume", f"half/{name}", "sgd.max_epochs=5").err


def test_a_rerun_gives_the_same_model(cli):
    shutil.rmtree("half/momentum")
    cli("rerun", "whole/momentum", "run_dir=half/momentum", status=None)
    assert_ends_alike("momentum")


def test_adam_goes_on_under_the_corrected_mean_and_says_so(cli):
    said = cli("resume", "half/adam").err
    assert "Continuing with epoch 3" in said and "Adam" in said
    whole, half = (expctl.load_run(f"{kind}/adam")["train"].epochs for kind in ("whole", "half"))
    assert half[-1].metrics["ce"] == pytest.approx(whole[-1].metrics["ce"], rel=0.02)


def test_a_sweep_goes_on_as_it_began(cli, monkeypatch):
    from expctl.sweeps.workers.task import run_trial
    from tests.sweeps.conftest import Here

    monkeypatch.setattr("expctl.sweeps.resume.make_workers", lambda *_: [Here(run_trial)])
    cli("resume", "half/sweep")
    for trial in "012":
        assert_ends_alike(f"sweep/{trial}")
    best = json.loads(Path("half/sweep/summary.json").read_text())["ranking"][0]["trials"][0]
    shutil.rmtree(f"half/sweep/{best}")
    cli("half/sweep/best.yaml", f"run_dir=half/sweep/{best}")
    assert_ends_alike(f"sweep/{best}")


def test_a_sweep_still_writes_its_done_file(cli, monkeypatch):
    from expctl.sweeps.trials import Outcome
    from tests.sweeps.conftest import Here

    def work(task, _tell):
        assert "done_file" not in task.config
        return Outcome("completed", 1)

    record = json.loads(Path("half/sweep/sweep.json").read_text())
    record["done_file"] = record["drafts"][0]["config"]["done_file"] = "done"
    Path("half/sweep/sweep.json").write_text(json.dumps(record))
    monkeypatch.setattr("expctl.sweeps.resume.make_workers", lambda *_: [Here(work)])
    cli("resume", "half/sweep")
    assert Path("done").exists()


def test_the_old_command_line_does_not_go_on_at_another_rate_or_split(cli):
    assert "split.seed" in cli("sequences.yaml", "run_dir=half/momentum", status=2).err
    said = cli("sequences.yaml", "run_dir=half/momentum", "reader.split.seed=3", status=2).err
    assert "sgd.learning_rate_per_sample" in said


def test_changed_data_or_nodes_are_refused(cli):
    changed = "network.nodes.h=relu(dense(x, 4))"
    assert "network.nodes.h" in cli("resume", "half/momentum", changed, status=2).err
    Path("sequences.ctf").write_text(Path("sequences.ctf").read_text().replace("|x 0.1", "|x 0.2"))
    assert "training data" in cli("resume", "half/momentum", status=2).err


def test_a_model_takes_its_split_from_its_folder_or_is_refused(cli):
    def scored(path, *more, status=0):
        arguments = ["command=test", "seed=1", f"model_path={path}", "run_dir=out", *more]
        outcome = cli("sequences.yaml", *arguments, status=status)
        return outcome.err if status else expctl.load_run("out")["test"].metrics

    expected = json.loads(Path("whole/momentum/results.json").read_text())["results"][1]["metrics"]
    assert scored("whole/momentum/model.safetensors") == pytest.approx(expected)
    shutil.copy("whole/momentum/model.safetensors", "copy.safetensors")
    assert "reader.split.seed" in scored("copy.safetensors", status=2)
    assert scored("copy.safetensors", "reader.split.seed=3") == pytest.approx(expected)
    epoch = "half/momentum/model.epoch2.safetensors"
    assert "was trained on" in scored(epoch, "reader.split.seed=1", status=2)
    with Path("sequences.ctf").open("a") as file:
        file.write("40 |x 1 2 3 |y 1 0\n")
    assert "has changed" in scored(epoch, "reader.split.seed=3", status=2)


@pytest.mark.parametrize(
    ("rate", "size"),
    [
        ("0.8*2:0.4", "8:16*2:32"),
        (0.8, {"values": "8:16", "every": 30}),
        ({"values": "0.8:0.4:0.1", "every": 20}, {"values": "8:16", "every": 30}),
        ({"peak": 0.8, "warmup": 1, "final": 0.1}, 8),
    ],
)
def test_a_migrated_rate_is_the_old_quotient(rate, size):
    old = SgdOptions(learning_rate=rate, minibatch_size=size, accumulate=2)
    new = SgdOptions(**same_steps(old))
    for epoch in range(6):
        moment = Moment(epoch, np.arange(25) + 25 * epoch, np.arange(25) / 25, 6)
        quotient = old.learning_rate.at(moment) / old.minibatch_size.at(moment) / 2
        np.testing.assert_allclose(new.learning_rate_per_sample.at(moment), quotient)
