"""Launchers, and faults that take whole processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import expctl
from expctl.core.cores import usable_cores
from expctl.graph.model import load_model
from expctl.parallel.launcher import launched_as, mpiexec
from expctl.runs.records.folder import is_live
from tests.parallel import by_hand
from tests.parallel.support import EXPCTL, finished, write_experiments

SLOW_ACTION = '''
import os, signal, time
from pathlib import Path
from expctl.actions.base import Action
from expctl.core.errors import ExpctlError

class Slow(Action):
    """Rank 1 fails, if it is to, while the others are busy."""
    all_ranks = True
    fails: bool = False
    native: bool = False

    def check(self, preview):
        pass

    def run(self, job):
        Path("pid").with_suffix(f".{job.communicator.rank}").write_text(str(os.getpid()))
        if self.fails and job.communicator.rank == 1:
            raise ExpctlError("no such luck")
        if self.native:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        time.sleep(600)
'''


@pytest.fixture
def slow(monkeypatch):
    """A plugin's action, which needs no TensorFlow, and the arguments that run it."""
    Path("lab-1.dist-info").mkdir()
    Path("lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("lab-1.dist-info/entry_points.txt").write_text("[expctl.actions]\nslow = lab:Slow\n")
    Path("lab.py").write_text(SLOW_ACTION)
    Path("slow.yaml").write_text("command: slow\nrun_dir: out\n")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    return [*EXPCTL, "slow.yaml"]


def record():
    return json.loads(Path("out/results.json").read_text())


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def started(command):
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def process_of(rank):
    path = Path(f"pid.{rank}")
    return int(wait_for(lambda: path.exists() and path.read_text()))


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({}, None),
        ({"PMI_SIZE": "1", "PMI_RANK": "0"}, (0, 1)),
        ({"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "3"}, (3, 4)),
        ({"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "5"}, (5, 8)),
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, None),
        ({"SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "1"}, None),
        ({"SLURM_STEP_NUM_TASKS": "8", "SLURM_PTY_PORT": "1"}, None),
        ({"SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "2", "PMI_RANK": "1"}, (1, 2)),
    ],
)
def test_launchers_are_known_by_their_variables(monkeypatch, variables, place):
    monkeypatch.setattr(os, "environ", variables)
    assert launched_as() == place


def test_a_refusal_is_printed_once(tiny):
    done = finished([*mpiexec(3), *EXPCTL, tiny(), "sgd.max_epoch=2"])
    assert done.returncode == 2 and (done.stdout + done.stderr).count("max_epochs") == 1
    assert not Path("outputs").exists()


def test_a_sweep_is_refused_under_a_launcher(tiny):
    done = finished([*mpiexec(2), *EXPCTL, "-m", tiny(), "seed=1,2"])
    assert done.returncode == 2 and done.stderr.count("without a launcher") == 1
    assert not Path("outputs").exists()


def test_a_launcher_of_another_library_is_refused(tiny):
    done = finished([*EXPCTL, tiny()], SLURM_STEP_NUM_TASKS="2", SLURM_PROCID="0")
    assert done.returncode == 2 and "each believes that it is rank 0" in done.stderr
    assert not Path("outputs").exists()


def test_pmix_is_refused_before_the_extras_library_aborts(tiny):
    slurm = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"}
    done = finished([*EXPCTL, tiny()], **slurm, PMIX_RANK="0", PMIX_NAMESPACE="slurm.pmix.1.0")
    assert done.returncode == 2 and "srun --mpi=pmi2" in done.stderr


def test_mpiexec_works_in_a_shell_that_was_started_under_pmix(tiny):
    keys = ["command=dump_nodes", "model_path=null", "run_dir=out"]
    done = finished([*mpiexec(2), *EXPCTL, tiny(), *keys], PMIX_RANK="0", PMIX_NAMESPACE="shell")
    assert done.returncode == 0 and Path("out/logs/rank1.log").exists(), done.stderr


@pytest.mark.skipif(len(usable_cores()) < 2, reason="needs two cores")
@pytest.mark.parametrize(("bound", "sharing"), [(False, "2"), (True, "1")])
def test_ranks_count_those_that_share_their_cores(bound, sharing):
    program = f"""
import os
from mpi4py import MPI
from expctl.parallel.mpi import MpiCommunicator
if {bound}:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[MPI.COMM_WORLD.rank]])
print(MpiCommunicator().sharing_cores, end="")
"""
    done = finished([*mpiexec(2), sys.executable, "-c", program])
    assert done.stdout == sharing * 2, done.stderr


def test_ranks_start_inside_a_slurm_job_without_srun(tiny):
    Path("srun").write_text("#!/bin/sh\ntouch asked; kill $PPID\n")
    Path("srun").chmod(0o755)
    job = {"SLURM_JOBID": "1", "SLURM_NODELIST": "localhost", "SLURM_NNODES": "1"}
    task = {"SLURM_TASKS_PER_NODE": "1", "SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"}
    path = f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"
    keys = ["ranks=2", "command=dump_nodes", "model_path=null", "run_dir=out"]
    done = finished([*EXPCTL, tiny(), *keys], **job, **task, PMIX_NAMESPACE="slurm", PATH=path)
    assert done.returncode == 0 and not Path("asked").exists(), done.stderr
    assert Path("out/logs/rank1.log").exists()


@pytest.mark.skipif(not shutil.which("mpiexec.openmpi"), reason="needs Debian's openmpi-bin")
def test_two_ranks_of_open_mpi_train_as_one_process():
    write_experiments(".")
    launcher = ["mpiexec.openmpi", "-n", "2", "--allow-run-as-root", "--oversubscribe"]
    local = {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_btl": "self,vader"}
    done = finished([*launcher, *EXPCTL, "linear.yaml", "run_dir=out"], **local)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Finished Epoch" in Path("out/logs/rank1.log").read_text()
    tensors = load_model("out/model.safetensors").tensors
    found = np.vstack([tensors["W"], tensors["b"]])
    np.testing.assert_allclose(found, by_hand.data_parallel(1), atol=1e-12)


def test_a_refusal_on_started_ranks_reaches_the_caller(tiny):
    Path("taken").write_text("")
    with pytest.raises(expctl.Refusal, match="stderr: cannot write taken"):
        expctl.run(
            tiny(), {"ranks": 2, "command": "dump_nodes", "model_path": None, "stderr": "taken/x"}
        )
    assert not Path("outputs").exists()


@pytest.mark.parametrize("native", [False, True])
def test_an_error_ends_ranks_that_are_busy(slow, native):
    with started([*mpiexec(2), *slow, "slow.fails=true", f"slow.native={native}"]) as ranks:
        process_of(1)
        output = ranks.communicate(timeout=60)[0]
    assert ranks.returncode and output.count("rank 1: no such luck") == 1
    assert (record()["status"], record()["error"]) == ("failed", "rank 1: no such luck")


@pytest.mark.parametrize(("victim", "flags"), [(0, []), (1, []), (1, ["-disable-auto-cleanup"])])
def test_a_killed_rank_ends_all(slow, victim, flags):
    with started([*mpiexec(2), *flags, *slow]) as ranks:
        os.kill([process_of(0), process_of(1)][victim], signal.SIGKILL)
        output = ranks.communicate(timeout=60)[0]
    assert ranks.returncode and output.count("was killed") == 1
    assert f"expctl: rank {victim} (process {process_of(victim)} on" in output
    assert record()["status"] == record()["results"][0]["status"] == "failed"


def test_a_death_is_recorded_though_a_scheduler_has_signalled_the_witnesses(slow):
    with started([*mpiexec(2), *slow]) as ranks:
        for rank in process_of(0), process_of(1):
            (witness,) = Path(f"/proc/{rank}/task/{rank}/children").read_text().split()
            os.kill(int(witness), signal.SIGTERM)
        os.kill(process_of(1), signal.SIGKILL)
        ranks.communicate(timeout=60)
    assert record()["status"] == "failed" and record()["error"].startswith("rank 1 ")


def test_a_signal_reaches_started_ranks(slow):
    with started([*slow, "ranks=2"]) as parent:
        process_of(0)
        parent.terminate()
        output = parent.communicate(timeout=60)[0]
    assert parent.returncode == 143 and output.count("interrupted by SIGTERM") == 1
    assert record()["status"] == "interrupted"


def test_started_ranks_end_with_their_parent_and_resume_as_they_were(cli):
    write_experiments(".")
    keys = ["ranks=2", "run_dir=out", "sgd.max_epochs=60", "sgd.parallel.gradient_bits=1"]
    with started([*EXPCTL, "linear.yaml", *keys]) as parent:
        wait_for(Path("out/model.epoch2.safetensors").exists)
        parent.kill()
    wait_for(lambda: record()["status"] == "failed" and not is_live(Path("out")))
    cli("resume", "out")
    assert "Continuing with epoch" in Path("out/logs/rank1.log").read_text()
    assert "identical bit for bit" in cli("rerun", "out").out
