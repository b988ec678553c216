import json
import shutil
import signal
from pathlib import Path

import pytest
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from expctl.cli.main import main
from expctl.config.compose import compose
from expctl.core.signals import Interrupted
from expctl.plan.plan import make_plan
from expctl.replay.rerun import rerunning
from expctl.replay.resume import resuming
from expctl.runner import run_plan
from expctl.runs.monitor import Monitor
from expctl.runs.records.stored import open_run
from tests.runs.support import figures, read_json, write_data, write_experiment


class Terminate(Monitor):
    """Sends SIGTERM after this epoch, or as this command begins."""

    def __init__(self, when):
        self.when = when

    def command_began(self, command, action):
        if command == self.when:
            signal.raise_signal(signal.SIGTERM)

    def epoch_ended(self, epochs):
        if len(epochs) == self.when:
            signal.raise_signal(signal.SIGTERM)


def interrupt(when, *overrides):
    plan = make_plan(compose("tiny.yaml", ["run_dir=cut", *overrides]), Path.cwd())
    with pytest.raises(Interrupted):
        run_plan(plan, quiet=True, monitor=Terminate(when))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    monkeypatch.chdir("lab")
    write_experiment()
    return tmp_path / "lab"


def run(*overrides):
    assert main(["tiny.yaml", "run_dir=whole", *overrides]) == 0


def model_bytes(folder):
    return Path(folder, "model.safetensors").read_bytes()


@pytest.mark.parametrize("make_mode", ["true", "false"])
def test_resume_continues_from_the_checkpoint_and_ends_as_an_unbroken_run(lab, capfd, make_mode):
    run()
    interrupt(2, f"make_mode={make_mode}", "done_file=done")
    Path("tiny.yaml").write_text("edited since")
    capfd.readouterr()
    assert main(["resume", "cut"]) == 0
    log = capfd.readouterr().err
    assert "Finished Epoch[ 4 of 4]" in log and "Finished Epoch[ 1 of 4]" not in log
    assert model_bytes("cut") == model_bytes("whole") and figures("cut") == figures("whole")
    assert Path("done").exists() and len(read_json("cut/provenance.json")["resumes"]) == 1
    assert len(Path("cut/metrics.jsonl").read_text().splitlines()) == 5


def test_resume_skips_finished_commands_after_the_whole_project_has_moved(lab, monkeypatch, capfd):
    run("test.model_path=best:train")
    interrupt("test", "test.model_path=best:train", f"run_dir={lab}/cut")
    monkeypatch.chdir("..")
    lab.rename("moved")
    capfd.readouterr()
    assert main(["resume", "moved/cut"]) == 0
    assert "CNTKCommandTrainBegin" not in capfd.readouterr().err
    assert figures("moved/cut") == figures("moved/whole") and not lab.exists()


def test_a_completed_run_resumes_only_with_more_to_do(lab, capfd):
    run()
    assert main(["tiny.yaml", "run_dir=short", "sgd.max_epochs=2"]) == 0
    assert main(["resume", "short"]) == 0 and "nothing to resume" in capfd.readouterr().out
    assert main(["resume", "short", "sgd.max_epochs=4"]) == 0
    assert model_bytes("short") == model_bytes("whole") and figures("short") == figures("whole")


def test_resume_refuses_other_data_and_loses_nothing(lab, capfd):
    interrupt(2)
    before = [Path("cut", name).read_bytes() for name in ("results.json", "provenance.json")]
    write_data("train.npz", 3)
    assert main(["resume", "cut"]) == 2
    assert before == [
        Path("cut", name).read_bytes() for name in ("results.json", "provenance.json")
    ]
    write_data("train.npz", 1)
    assert main(["resume", "cut"]) == 0


def test_a_rerun_of_a_moved_folder_is_identical_and_touches_no_explicit_output(
    lab, monkeypatch, capfd
):
    explicit = ["model_path=models/m.safetensors", "write.output_path=z", "write.output_nodes=z"]
    more = ["test.model_path=models/m.epoch2.safetensors", "stderr=logs/x", "done_file=done"]
    run("command=[train,test,write]", *explicit, *more)
    monkeypatch.chdir("..")
    shutil.move(lab / "whole", "archived")
    before = {path: path.stat().st_mtime_ns for path in lab.rglob("*")}
    assert main(["rerun", "archived", "run_dir=again"]) == 0
    out = capfd.readouterr().out
    assert "z.z: identical" in out and out.endswith("Verdict: identical bit for bit\n")
    assert "Nothing changed" in out
    assert before == {path: path.stat().st_mtime_ns for path in lab.rglob("*")}
    made = {path.name for path in Path("again/outputs").rglob("*")}
    assert {"m.safetensors", "z.z", "done", "x_train_test_write.log"} <= made
    assert Path(read_json("again/results.json")["results"][1]["model"]).is_relative_to(
        Path.cwd() / "again"
    )


def test_a_rerun_names_the_first_epoch_that_differs_and_what_changed(lab, capfd):
    run("command=[train,test,write]")
    assert main(["rerun", "whole", "sgd.learning_rate=0.3*2:0.1"]) == 4
    out = capfd.readouterr().out
    assert "train: first differs at epoch 3" in out and "sgd.learning_rate: 0.3 -> " in out
    assert main(["rerun", "whole", "sgd.learning_rate=0.3000003"]) == 3
    assert capfd.readouterr().out.endswith("Verdict: equal within 1e-05\n")
    write_data("test.npz", 3)
    assert main(["rerun", "whole"]) == 4
    out = capfd.readouterr().out
    for part in ("all 4 epochs are identical", "content of reader.files.test", "differs on line 1"):
        assert part in out


def test_a_rerun_finds_the_model_that_its_run_read_from_its_own_folder(lab):
    run()
    run("command=test")
    assert main(["rerun", "whole"]) == 0


def test_a_rerun_needs_its_data_and_a_new_folder(lab, capfd):
    run()
    assert main(["rerun", "whole", "run_dir=whole"]) == 2
    Path("train.npz").rename("renamed.npz")
    assert main(["rerun", "whole"]) == 2 and "no file train.npz" in capfd.readouterr().err
    assert not Path("outputs").exists()
    assert main(["rerun", "whole", "reader.files.train=renamed.npz"]) == 0


def test_tensorboard_reads_the_graph_and_the_hyperparameters(lab):
    run()
    events = plugin_event_accumulator.EventAccumulator("whole/tensorboard").Reload()
    inputs = {node.name: set(node.input) for node in events.Graph().node}
    assert inputs["ce"] == {"y", "z"} and "z/W" in inputs
    (content,) = events.PluginTagToContent("hparams").values()
    hparams = HParamsPluginData.FromString(content).session_start_info.hparams
    assert hparams["sgd.learning_rate"].number_value == 0.3
    assert [event.step for event in events.Tensors("train/validation/err")] == [1, 2, 3, 4]


@pytest.mark.parametrize(("overrides", "ranks"), [([], 3), (["ranks=2"], 2), (["ranks=1"], 1)])
def test_a_replay_has_the_ranks_that_ran_and_not_those_of_the_config(tiny, overrides, ranks):
    plan = make_plan(compose(tiny(), ["ranks=2", "run_dir=out"]), ".")
    run_plan(plan, quiet=True)
    Path("out/provenance.json").write_text(
        json.dumps(read_json("out/provenance.json") | {"ranks": 3})
    )
    with resuming(open_run("out"), overrides) as (resumed, _):
        assert resumed.settings.ranks == ranks
    with rerunning(open_run("out"), Path("again").absolute(), overrides) as again:
        assert again.settings.ranks == ranks
