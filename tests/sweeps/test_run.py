import csv
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Its import closes the streams of all log handlers: within a test, that would be pytest's capture.
import submitit  # noqa: F401

from expctl.sweeps.trials import Outcome
from expctl.sweeps.workers.task import run_trial

EXPCTL = [sys.executable, "-m", "expctl"]


def statuses(summary):
    return [trial["status"] for trial in summary["trials"]]


def model(folder):
    return Path(folder, "model.safetensors").read_bytes()


def test_a_sweep_from_start_to_its_best_config(cli, tiny, workers, summary):
    def spoiling(task, tell):
        Path("tiny.yaml").write_text("not an experiment any more")
        return run_trial(task, tell)

    workers(spoiling)
    line = ("-m", tiny(), "sgd.learning_rate=0.001,1", "seed=1,2", "objective=validation.ce")
    outcome = cli(*line, "run_dir=out", "done_file=done", "sweep.workers=1")
    kept_ce = []
    for number in range(4):
        epochs = json.loads(Path(f"out/{number}/results.json").read_text())["results"][0]["epochs"]
        kept_ce.append(epochs[-1]["validation"]["ce"])
    first, second = summary()["ranking"]
    assert first["values"] == {"sgd.learning_rate": 1}
    assert (first["mean"], second["mean"]) == pytest.approx(
        (sum(kept_ce[2:]) / 2, sum(kept_ce[:2]) / 2)
    )
    assert " ± " in outcome.out
    rows = list(csv.DictReader(Path("out/summary.csv").read_text().splitlines()))
    assert [float(row["validation.ce"]) for row in rows] == kept_ce
    assert [row["rank"] for row in rows] == ["2", "2", "1", "1"]
    assert "validation.ce by key" in Path("out/report.html").read_text()
    assert Path("done").exists()
    cli("out/best.yaml", "run_dir=best")
    assert model("best") == model(f"out/{first['trials'][0]}")


def test_no_record_or_report_holds_a_variables_value(cli, tiny, workers, summary, monkeypatch):
    workers()
    monkeypatch.setenv("PRIVATE", "hunter2")
    Path("hunter2.ctf").write_text("|x 1 what |labels 1 0\n")
    keys = "reader.files.validation=${oc.env:PRIVATE}.ctf", "done_file=${oc.env:PRIVATE}.done"
    cli("-m", tiny(), "seed=1,2", *keys, "reader.holdout.validation=null", "run_dir=out", status=1)
    assert "${oc.env:PRIVATE}.ctf, line 1" in summary()["trials"][0]["error"]
    stored = [x for x in Path("out").rglob("*") if x.is_file() and x.suffix != ".log"]
    assert Path("out/0/report.html") in stored
    assert [x for x in stored if b"hunter2" in x.read_bytes()] == []
    Path("hunter2.ctf").write_text(Path("tiny.ctf").read_text())
    cli("resume", "out")
    assert Path("hunter2.done").exists()


@pytest.mark.parametrize(
    ("written", "first", "again"),
    [
        ("baseline.done", "baseline.done", "baseline.done"),
        ("${oc.env:TAG,other}.done", "baseline.done", "other.done"),
        ("a\\${b}.done", "a${b}.done", "a${b}.done"),
        ("~/a.done", "a.done", "a.done"),
    ],
)
def test_a_done_file_is_what_the_config_says(
    cli, tiny, workers, monkeypatch, written, first, again
):
    workers(lambda *_: Outcome("completed", 1))
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("TAG", "baseline")
    cli("-m", tiny(), "seed=1,2", f"done_file={written}", "run_dir=${oc.env:TAG}")
    Path(first).unlink()
    monkeypatch.delenv("TAG")
    cli("resume", "baseline")
    assert [path.name for path in Path().glob("*.done")] == [again]


def test_a_done_file_that_only_some_trials_share_stays_theirs(cli, tiny, workers):
    workers()
    keys = "vars.kind=a,b", "seed=1,2", "done_file=${vars.kind}.done", "sgd.max_epochs=1"
    cli("-m", tiny(), *keys, "run_dir=out")
    assert sorted(path.name for path in Path().glob("*.done")) == ["a.done", "b.done"]


def test_a_failure_is_recorded_and_the_rest_go_on(cli, tiny, workers, summary):
    workers()
    line = (
        "-m",
        tiny(),
        "network.nodes.h=log(dense(x, 4) - 99),tanh(dense(x, 4))",
        "done_file=done",
    )
    outcome = cli(*line, "run_dir=out", status=1)
    assert statuses(summary()) == ["failed", "completed"]
    assert "epoch 1" in summary()["trials"][0]["error"].lower()
    assert "1 of 2 trials did not finish" in outcome.err
    assert not Path("done").exists()
    cli(*line, "run_dir=fast", "sweep.fail_fast=true", status=1)
    assert statuses(summary("fast")) == ["failed"]
    cli("resume", "fast", status=1)
    assert statuses(summary("fast")) == ["failed", "completed"]


def test_pruning(cli, tiny, workers, summary):
    workers()
    rates = "sgd.learning_rate=0.3,0.4,0.5,0.0001,1"
    more = ("sweep.prune=true", "sweep.prune_after=2", "sweep.workers=1", "sgd.max_epochs=3")
    cli("-m", tiny(), rates, *more, "objective=validation.ce", "run_dir=out")
    assert statuses(summary()) == ["completed"] * 3 + ["pruned", "completed"]
    assert Path("out/3/model.epoch2.safetensors").exists()
    assert not Path("out/3/model.epoch3.safetensors").exists()


def test_a_folder_holds_one_sweep(cli, tiny, workers):
    begun = []
    workers(lambda task, _: begun.append(task.number) or Outcome("completed", 1))
    line = ("-m", tiny(), "run_dir=out", "sweep.workers=1")
    cli(*line, "seed=1,2")
    cli(*line, "seed=1,2")
    assert begun == [0, 1]
    assert "holds another sweep" in cli(*line, "seed=1,3", status=2).err
    cli(*line, "seed=1,3", "make_mode=false")
    assert begun == [0, 1, 0, 1]


def test_the_stored_half_finished_sweep_resumes(cli, workers, summary):
    workers()
    shutil.copytree(Path(__file__).parent / "stored", ".", dirs_exist_ok=True)
    finished = Path("sweep/0/results.json").read_bytes()
    cli("resume", "sweep")
    assert statuses(summary("sweep")) == ["completed"] * 3
    assert Path("sweep/0/results.json").read_bytes() == finished
    cli("tiny.yaml", "seed=2", "reader.split.seed=2", "run_dir=alone")
    alone, resumed = (json.loads(Path(f, "results.json").read_text()) for f in ("alone", "sweep/1"))
    assert resumed["results"][1]["metrics"] == pytest.approx(
        alone["results"][1]["metrics"], rel=1e-4
    )
    assert "resumes" in json.loads(Path("sweep/1/provenance.json").read_text())


def test_a_newer_format_is_refused(cli):
    Path("out").mkdir()
    Path("out/sweep.json").write_text('{"format": 99}')
    assert "from a newer expctl" in cli("resume", "out", status=2).err


def test_resuming_runs_no_command_that_the_folder_names(cli):
    shutil.copytree(Path(__file__).parent / "stored", ".", dirs_exist_ok=True)
    record = json.loads(Path("sweep/sweep.json").read_text())
    record["launcher"] = {"plugin": "submitit_slurm", "keys": {"setup": ["echo"]}}
    Path("sweep/sweep.json").write_text(json.dumps(record))
    assert "hydra.launcher.setup: could run code" in cli("resume", "sweep", status=2).err


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def children(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the worker through /proc")
def test_two_real_workers_killed_and_resumed_equal_runs_made_alone(cli, tiny, workers, summary):
    terminal, screen = pty.openpty()
    sweep = subprocess.Popen(
        [*EXPCTL, "-m", tiny(), "sgd.max_epochs=1,2,100,101,3", "run_dir=out", "sweep.workers=2"],
        stderr=screen,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100", "LINES": "30"},
    )
    reader = subprocess.Popen(["cat"], stdin=terminal, stdout=Path("screen").open("w"))  # noqa: SIM115
    try:
        wait_for(Path("out/trials.jsonl").exists, sweep)
        os.kill(wait_for(lambda: children(sweep)[1:], sweep)[0], signal.SIGKILL)
        for number in (2, 3):
            wait_for(Path(f"out/{number}/model.epoch1.safetensors").exists, sweep)
        sweep.terminate()
        assert sweep.wait(60) == 128 + signal.SIGTERM
    finally:
        sweep.kill()
        os.close(screen)
        os.close(terminal)
        reader.wait(10)
    ended = statuses(summary())
    assert ended[:2].count("failed") == 1  # Which worker is ahead varies.
    assert "completed" in ended[:3] and "interrupted" in ended[2:4]
    assert "killed by SIGKILL" in summary()["trials"][ended.index("failed")]["error"]
    assert "running" in Path("screen").read_text()

    workers()
    cli("resume", "out")
    assert statuses(summary()) == ["completed"] * 5
    for number, epochs in enumerate([1, 2, 100, 101]):
        cli("tiny.yaml", f"sgd.max_epochs={epochs}", f"run_dir=alone{number}")
        assert model(f"alone{number}") == model(f"out/{number}")


def test_hydras_submitit_launcher(cli, tiny, summary):
    launcher = ("hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5")
    cli("-m", tiny(), "seed=choice(7)", *launcher, "run_dir=out")
    assert statuses(summary()) == ["completed"]
    assert list(Path("out/.submitit").glob("*/*_log.out"))
    cli("tiny.yaml", "seed=7", "run_dir=alone")
    assert model("alone") == model("out/0")


def test_a_completed_trial_is_trained_further_only_as_a_copy(cli, tiny, workers):
    workers()
    cli("-m", tiny(), "seed=1,2", "run_dir=out")
    model = Path("out/1/model.safetensors").read_bytes()
    for line in (
        ("resume", "out/1", "sgd.max_epochs=9"),
        (tiny(), "run_dir=out/1", "make_mode=false"),
    ):
        assert "is a completed trial" in cli(*line, status=2).err
    assert Path("out/1/model.safetensors").read_bytes() == model
    assert "nothing to resume" in cli("resume", "out/1").out
    shutil.copytree("out/1", "longer")
    assert "completed" in cli("resume", "longer", "sgd.max_epochs=9").err
