"""Training afresh, other runs in a training's folder, and two runs with one model."""

import json
import shutil
from pathlib import Path

import pytest

from expctl.core.errors import Refusal
from expctl.core.signals import Interrupted
from expctl.runner import run_plan
from expctl.runs.monitor import Monitors
from expctl.runs.records.stored import open_run
from tests.runs.support import Does, figures, plan_of, read_json, write_experiment

AFRESH = ["make_mode=false", "sgd.max_epochs=2", "sgd.learning_rate=0.1", "sgd.checkpoint_every=4"]


def models(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("model*.safetensors")}


def test_training_afresh_loses_and_mixes_nothing_wherever_it_is_killed(cli, monkeypatch):
    cli(write_experiment(), "run_dir=out")
    old, copies, replace, move = models("out"), [], Path.replace, shutil.move

    def copying(act):
        def copy_first(source, target):
            if "model" in str(target):
                copies.append(shutil.copytree("out", f"copy{len(copies)}"))
            return act(source, target)

        return copy_first

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying(replace))
        patch.setattr(shutil, "move", copying(move))
        cli("tiny.yaml", "run_dir=out", *AFRESH)
    new = models("out")
    assert len(new) == 3 and not Path("out/model.checkpoints/replaced").exists()
    assert len(copies) > 10
    for copy in copies:
        assert {*old.values()} <= {p.read_bytes() for p in Path(copy).rglob("model*.safetensors")}
        found = models(copy)
        assert found.pop("model.safetensors") == old["model.safetensors"]
        assert found.items() <= old.items() or found.items() <= new.items()
        assert not open_run(copy).models()
    for copy in copies[::3]:
        cli("resume", copy)
        assert (models(copy), figures(copy)) == (new, figures("out")), copy


def test_a_fresh_training_that_diverges_leaves_the_old_one_to_go_on(cli):
    cli(write_experiment(), "run_dir=whole")
    cli("tiny.yaml", "run_dir=out", "sgd.max_epochs=2")
    old = models("out")
    cli("tiny.yaml", "run_dir=out", "make_mode=false", "sgd.learning_rate=1e39", status=1)
    assert models("out") == old
    assert "Continuing with epoch 3" in cli("tiny.yaml", "run_dir=out").err
    assert models("out") == models("whole")
    Path("out/model.safetensors").unlink()
    shutil.rmtree("out/model.checkpoints")
    assert "make_mode=false" in cli("tiny.yaml", "run_dir=out", status=2).err


def test_resume_finds_the_training_that_another_command_followed(cli, monkeypatch):
    cli(write_experiment(), "run_dir=whole")

    def stop(_monitors, epochs):
        if len(epochs) == 2:
            raise Interrupted(2)

    with monkeypatch.context() as patch:
        patch.setattr(Monitors, "epoch_ended", stop)
        cli("tiny.yaml", "run_dir=out", status=130)
    write = ["tiny.yaml", "run_dir=out", "command=write", "model_path=out/model.epoch1.safetensors"]
    cli(*write)
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*") if path.is_file()}
    cli("resume", "out", "sgd.momentum=0.1", status=2)
    assert {p: p.read_bytes() for p in Path("out").rglob("*.*") if p.is_file()} == before
    cli("resume", "out")
    assert (models("out"), figures("out")) == (models("whole"), figures("whole"))
    cli(*write)
    assert "nothing to resume" in cli("resume", "out").out
    cli("resume", "out", "sgd.max_epochs=5")
    assert "model.epoch5.safetensors" in models("out")


def test_two_live_runs_cannot_share_a_model():
    def start_another(_job):
        with pytest.raises(Refusal, match="in use by a run that is still going"):
            run_plan(plan_of({"b": Does()}, run_dir="other", writes={"b.model_path": "./m/x.bin"}))

    run_plan(plan_of({"a": Does(work=start_another)}, writes={"a.model_path": "m/x.bin"}))
    assert [path.name for path in Path().iterdir()] == ["out"]
    run_plan(plan_of({"b": Does()}, run_dir="other", writes={"b.model_path": "m/x.bin"}))


def test_a_stored_diff_reaches_no_report_and_does_not_outlive_a_resume(cli):
    cli(write_experiment(), "run_dir=out", "sgd.max_epochs=1")
    git = {"git": {"commit": "abc", "diff": "+hunter2"}}
    facts = read_json("out/provenance.json")
    facts |= git | {"resumes": [{"started": facts["started"], **git}]}
    Path("out/provenance.json").write_text(json.dumps(facts))
    cli("report", "out", "-o", "page.html")
    cli("resume", "out", "sgd.max_epochs=2")
    assert not [p for p in Path().rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
