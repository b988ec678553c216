import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

# Its import closes the streams of all log handlers: within a test, that would be pytest's capture.
import submitit

from expctl.config.compose import compose
from expctl.plan.plan import make_plan
from expctl.runner import run_plan
from expctl.runs.monitor import Monitor
from expctl.sweeps.trials import Outcome
from expctl.sweeps.workers.requeueing import run_or_requeue

SIGNALS_ITSELF = """
import os, signal
from expctl.training.checkpoints.saver import Saver

def epoch(self, model, result, state, save=Saver.epoch):
    save(self, model, result, state)
    with open("epochs", "a") as trained:
        print(result.epoch, os.getpid(), file=trained)
    if result.epoch == 2:
        os.kill(os.getpid(), signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGUSR2)

if "SUBMITIT_LOCAL_JOB_ID" in os.environ:
    Saver.epoch = epoch
"""


@pytest.mark.slow
def test_a_job_that_is_pre_empted_goes_on_to_the_bytes_of_an_unbroken_run(cli, tiny, summary):
    Path("signals.py").write_text(SIGNALS_ITSELF)
    keys = (tiny(), "sgd.max_epochs=4", "sgd.momentum=0.9")
    job = ("hydra/launcher=submitit_local", "--plugin", "signals.py")
    cli("-m", *keys, "seed=choice(7)", *job, "run_dir=out")
    assert [trial["status"] for trial in summary()["trials"]] == ["completed"]
    epochs, processes = zip(*map(str.split, Path("epochs").read_text().splitlines()), strict=True)
    assert epochs == ("1", "2", "3", "4")
    assert processes[0] == processes[1] != processes[2] == processes[3]
    cli(*keys, "seed=7", "run_dir=alone")
    alone, trial = (Path(run, "model.safetensors").read_bytes() for run in ("alone", "out/0"))
    assert trial == alone


@pytest.fixture
def job():
    """Stands in for submitit's handler, which ends the process unless `refusal` is set."""

    class Job:
        requeued, refusal = 0, None

    def requeue(_number, _frame):
        if Job.refusal:
            raise Job.refusal
        Job.requeued += 1
        raise SystemExit(-1)

    before = signal.signal(signal.SIGUSR2, requeue)
    yield Job
    signal.signal(signal.SIGUSR2, before)


def signalled(number):
    return lambda: os.kill(os.getpid(), number) or Outcome("completed")


def test_the_time_limit_stops_the_trial_before_the_job_is_requeued(job, tiny):
    class Limit(Monitor):
        def stepped(self, *_progress):
            os.kill(os.getpid(), signal.SIGUSR2)

    plan = make_plan(compose(Path(tiny()), ["run_dir=out"]), ".")
    with pytest.raises(SystemExit):
        run_or_requeue(lambda: run_plan(plan, quiet=True, monitor=Limit()))
    assert job.requeued == 1
    assert json.loads(Path("out/results.json").read_text())["status"] == "interrupted"
    assert list(Path("out/model.checkpoints").glob("*.safetensors"))


def test_a_job_that_has_used_up_its_time_limits_names_the_keys(job):
    message = "Job not requeued because: timed-out too many times."
    job.refusal = submitit.core.utils.UncompletedJobError(message)
    outcome = run_or_requeue(signalled(signal.SIGUSR2))
    assert outcome.status == "interrupted" and "max_num_timeout" in outcome.error


@pytest.mark.parametrize(
    ("squeue", "ends", "requeued"),
    [
        ("1  N/A", False, 0),
        ("2  N/A", True, 0),
        ("1  2026-01-02T03:04:05", True, 1),
        ("", False, 0),
    ],
    ids=["cancelled", "requeued by Slurm", "pre-empted", "no answer"],
)
def test_after_sigterm_slurm_says_whether_the_job_goes_on(job, monkeypatch, squeue, ends, requeued):
    facts = {"SUBMITIT_EXECUTOR": "slurm", "SLURM_JOB_ID": "5", "SLURM_RESTART_COUNT": "1"}
    for name, value in facts.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(subprocess, "check_output", lambda *_query, **_keys: squeue)
    try:
        status = run_or_requeue(signalled(signal.SIGTERM)).status
    except SystemExit:
        status = None
    assert (status, job.requeued) == (None if ends else "interrupted", requeued)


@pytest.mark.parametrize(("keys", "most"), [([], 20), (["hydra.launcher.max_num_timeout=0"], 0)])
def test_slurm_requeues_by_default(cli, tiny, keys, most):
    shown = cli(tiny(), "hydra/launcher=submitit_slurm", *keys, "--cfg", "hydra").out
    assert f"max_num_timeout: {most}\n" in shown
