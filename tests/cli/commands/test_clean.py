import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from expctl.cli.main import main
from expctl.graph.model import load_model
from expctl.runs.records.folder import locked
from tests.conftest import TINY

ALL_EPOCHS = {f"model.epoch{n}.safetensors" for n in (1, 2, 3, 4)}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A project with a run of four epochs. It has no validation, so none of them is a best."""
    home = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        lines = (f"|x {n} {n % 3} |labels {n % 2} {1 - n % 2}\n" for n in range(32))
        Path("tiny.ctf").write_text("".join(lines))
        text = TINY.replace("validation: 0.25, ", "").replace("max_epochs: 2", "max_epochs: 4")
        Path("tiny.yaml").write_text(text)
        assert main(["tiny.yaml", "run_dir=outputs/a", "sgd.keep_checkpoints=all"]) == 0
    return home


@pytest.fixture(autouse=True)
def run(trained, _empty_folder):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    return Path("outputs/a")


def files(folder="."):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)) for path in found}


def epochs(folder):
    return {path.name for path in Path(folder).glob("*.epoch*")}


def stopped(folder, status):
    """Make the records those of a run that ended so in training."""
    record = json.loads((folder / "results.json").read_text())
    record |= {"status": status, "results": [record["results"][0] | {"status": status}]}
    (folder / "results.json").write_text(json.dumps(record))
    (folder / "model.safetensors").unlink()


def answering(monkeypatch, answer):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
    monkeypatch.setattr("builtins.input", lambda _question: answer())


def test_it_shows_and_asks_first(cli, run, monkeypatch):
    before = files()
    assert "outputs/a/model.epoch3.safetensors" in cli("clean", "--dry-run").out
    assert "give --yes" in cli("clean", status=2).err
    answering(monkeypatch, lambda: "")
    assert "4 epoch files" in cli("clean", status=1).out
    assert files() == before
    answering(monkeypatch, lambda: "y")
    cli("clean")
    states = {f"model.checkpoints/{x}" for x in ("3.safetensors", "4.safetensors", "epochs.jsonl")}
    assert before - files() == {f"outputs/a/{name}" for name in ALL_EPOCHS | states}
    assert "nothing to remove" in cli("clean").out
    assert "identical bit for bit" in cli("rerun", run).out
    assert "no checkpoint to continue" in cli("resume", run, "sgd.max_epochs=5", status=2).err


def test_a_run_trains_on_without_its_earlier_epochs(cli, run):
    shutil.copytree(run, "whole")
    cli("clean", "--epochs", "-y")
    assert epochs(run) == {"model.epoch4.safetensors"}
    for folder in (run, "whole"):
        cli("resume", folder, "sgd.max_epochs=5")
    assert (run / "model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()


def test_the_best_epochs_stay(cli):
    cli("tiny.yaml", "run_dir=outputs/b", "reader.holdout.validation=0.25")
    best = json.loads(Path("outputs/b/results.json").read_text())["results"][0]["best"]
    cli("clean", "-y")
    assert epochs("outputs/b") == {Path(found["path"]).name for found in best.values()} != set()


@pytest.mark.parametrize("status", ["interrupted", "running", "failed"])
def test_what_can_be_resumed_stays_whole(cli, run, status):
    stopped(run, status)
    before = files()
    assert "can be resumed" in cli("clean", "-y").out
    assert files() == before


def test_an_unfinished_training_stays_when_another_command_used_its_folder(cli, run):
    shutil.copy(run / "model.safetensors", "other.safetensors")
    stopped(run, "interrupted")
    cli("tiny.yaml", f"run_dir={run}", "command=test", "model_path=other.safetensors")
    before = files()
    assert "an earlier training in it is unfinished" in cli("clean", "-y").out
    assert files() == before


def test_a_live_run_is_not_touched(cli, run):
    with locked(run):
        assert "it is running" in cli("clean", "-y").out
    assert epochs(run) == ALL_EPOCHS


@pytest.mark.parametrize("reader", ["command=test", "train.init_from"])
def test_what_another_run_read_stays(cli, run, reader):
    path = run / "model.epoch2.safetensors"
    keys = [reader, f"model_path={path}"] if "=" in reader else [f"{reader}={path}"]
    cli("tiny.yaml", "run_dir=elsewhere/b", *keys)
    assert "elsewhere/b refers to" in cli("clean", run, "-y").out
    assert epochs(run) == {path.name}


def test_what_a_file_or_a_link_names_stays(cli, run):
    Path("next.yaml").write_text("init_from: ${config_dir}/outputs/a/model.epoch1.safetensors\n")
    Path("best.safetensors").symlink_to(run / "model.epoch3.safetensors")
    Path("all.yaml").write_text("models: [outputs/*/model.epoch2.*]\n")
    cli("clean", "-y")
    assert epochs(run) == ALL_EPOCHS - {"model.epoch4.safetensors"}


def test_a_path_with_another_key_in_it_keeps_all_that_it_may_name(cli, run):
    Path("next.yaml").write_text("init_from: ${vars.base}/model.epoch2.safetensors\n")
    cli("clean", "-y")
    assert epochs(run) == {"model.epoch2.safetensors"}


@pytest.mark.parametrize(
    "words",
    [[""], ["tag!="], ["tag!=papr"], ["tga!=paper"], ["output"], ["--cache", "outputs"]],
    ids=" ".join,
)
def test_a_slip_removes_nothing(cli, run, words):
    Path(run, "run_notes.json").write_text('{"format": 2, "tags": ["paper"]}')
    before = files()
    cli("clean", *words, "-y", status=2)
    assert files() == before


def test_frozen_weights_stay_while_an_epoch_needs_them(cli, monkeypatch):
    monkeypatch.setattr("expctl.training.checkpoints.saver._WORTH_SHARING", 0)
    frozen = "network.nodes.h='tanh(x @ parameter([2, 4], learning_rate_multiplier=0))'"
    cli("tiny.yaml", "run_dir=outputs/b", frozen)
    shared = Path("outputs/b/model.shared-by-epochs.safetensors")
    (link := Path("best.safetensors")).symlink_to("outputs/b/model.epoch3.safetensors")
    cli("clean", "-y")
    assert shared.exists() and epochs("outputs/b") == {"model.epoch3.safetensors"}
    load_model("outputs/b/model.epoch3.safetensors")
    link.unlink()
    cli("clean", "-y")
    assert not shared.exists() and not epochs("outputs/b")
    load_model("outputs/b/model.safetensors")


def test_what_comes_to_be_needed_while_it_asks_stays(cli, run, monkeypatch):
    def answer():
        Path("best.safetensors").symlink_to(run / "model.epoch3.safetensors")
        return "y"

    answering(monkeypatch, answer)
    assert "changed meanwhile" in cli("clean", status=1).err
    assert epochs(run) == ALL_EPOCHS


def test_the_users_files_and_links_stay(cli, run):
    shutil.move(run / "model.checkpoints", "disk")
    (run / "model.checkpoints").symlink_to(Path("disk").resolve())
    (run / "model.epoch1.safetensors").rename("kept.safetensors")
    (run / "model.epoch1.safetensors").symlink_to(Path("kept.safetensors").resolve())
    shutil.copy(run / "model.safetensors", run / "model.epoch9.safetensors")
    shutil.copytree(run, "far/away/b", symlinks=True)
    Path("outputs/linked").symlink_to(Path("far/away").resolve())
    before = files()
    cli("clean", "-y")
    assert before - files() == {f"outputs/a/model.epoch{n}.safetensors" for n in (2, 3)}


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"cut")])
def test_epochs_stay_if_the_model_is_not_the_runs(cli, run, harm):
    harm(run / "model.safetensors")
    before = files()
    assert "is not the model that the run left" in cli("clean", "-y").out
    assert files() == before


def test_a_failed_run_goes_unless_it_holds_something_else(cli, run):
    stopped(run, "failed")
    for name in "bcd":
        shutil.copytree(run, f"outputs/{name}")
    Path("outputs/b/plot.png").write_text("mine")
    shutil.rmtree("outputs/c/model.checkpoints")
    assert "also holds plot.png" in cli("clean", "-y").out
    assert sorted(path.name for path in run.parent.iterdir()) == ["a", "b", "d"]
    cli("tag", "outputs/d", "keep")
    before = files("outputs/b")
    cli("clean", "tag!=keep", "--failed", "-y")
    assert sorted(path.name for path in run.parent.iterdir()) == ["b", "d"]
    assert files("outputs/b") == before


def test_damaged_notes_do_not_pass_for_none(cli, run):
    (run / "run_notes.json").write_text('{"format": 2, "tags": ["ke')
    assert "damaged" in cli("clean", "tag!=keep", "-y", status=1).err
    assert epochs(run) == ALL_EPOCHS


def test_older_than(cli, run):
    for name in ("results.json", "provenance.json"):
        os.utime(run / name, (time.time() - 3 * 86400,) * 2)
    cli("clean", "--older-than=4", "-y")
    assert epochs(run) == ALL_EPOCHS
    cli("clean", "--older-than=2", "-y")
    assert not epochs(run)


def test_a_sweep_keeps_the_trials_that_it_will_go_on_with(cli):
    shutil.copytree(Path(__file__).parents[2] / "releases/format1/half/sweep", "sweep")
    summary = json.loads(Path("sweep/summary.json").read_text())
    assert summary["status"] == "interrupted"
    first, second = files("sweep/0"), files("sweep/1")
    with locked(Path("sweep")):
        cli("clean", "sweep", "-y")
    assert files("sweep/0") == first
    assert "its sweep may go on with it" in cli("clean", "sweep", "-y").out
    assert files("sweep/1") == second
    assert "model.safetensors" in files("sweep/0")
    assert not Path("sweep/0/model.checkpoints").exists()


@pytest.mark.parametrize(
    ("prune", "method", "ended", "may_go_on"),
    [
        (True, "tpe", "failed", False),
        ("halving", "grid", "completed", False),
        ("halving", "grid", "failed", True),
        ("halving", "random", "completed", True),
    ],
)
def test_a_pruned_trial_keeps_its_last_model(cli, run, prune, method, ended, may_go_on):
    stopped(trial := Path(shutil.move(run, "outputs/0")), "interrupted")
    options = {"prune": prune, "method": method}
    Path("outputs/sweep.json").write_text(json.dumps({"format": 2, "options": options}))
    Path("outputs/summary.json").write_text(json.dumps({"format": 2, "status": ended}))
    Path("outputs/trials.jsonl").write_text('{"number": 0, "status": "pruned"}\n')
    cli("clean", "-y")
    assert epochs(trial) == {"model.epoch4.safetensors"}
    assert (trial / "model.checkpoints/4.safetensors").exists() == may_go_on


@pytest.mark.parametrize("rest", ["", "/model.epoch2.safetensors"])
def test_what_was_read_through_a_variable_stays_without_it(cli, run, monkeypatch, rest):
    monkeypatch.setenv("BASE", str(run.resolve() / "model.epoch2.safetensors").removesuffix(rest))
    cli("tiny.yaml", "run_dir=outputs/b", "command=test", f"model_path=${{oc.env:BASE}}{rest}")
    monkeypatch.delenv("BASE")
    Path("next.yaml").write_text("init_from: ${oc.env:BASE}/model.epoch3.safetensors\n")
    cli("clean", "-y")
    assert epochs(run) == {"model.epoch2.safetensors", "model.epoch3.safetensors"}
