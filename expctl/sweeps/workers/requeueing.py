"""A trial in a job that runs out of time or is pre-empted: it checkpoints, and is queued again.

submitit has SIGUSR2 sent to a job before its time is up, and its handler requeues the job at
once. Slurm sends SIGTERM both to a job that it pre-empts and to one that is cancelled. A job that
is to run again must return nothing, since the sweep would take that for its result.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from expctl.core.signals import Interrupted, stop_signals
from expctl.sweeps.trials import Outcome


def run_or_requeue(trial: Callable[[], Outcome]) -> Outcome:
    """The trial's outcome. Ends the process instead if the job will run again."""
    requeue = signal.getsignal(signal.SIGUSR2)
    if not callable(requeue) or threading.current_thread() is not threading.main_thread():
        return trial()  # The launcher is not submitit.
    notices: list[int] = []

    def stop(number: int, _frame: object) -> None:
        notices.append(number)
        signal.raise_signal(signal.SIGUSR1)

    with stop_signals(wait=True) as early:
        signal.signal(signal.SIGUSR2, stop)
        try:
            with stop_signals():
                outcome = Outcome("interrupted") if early.number else trial()
        except Interrupted as interruption:
            outcome = Outcome("interrupted", error=str(interruption))
        finally:
            signal.signal(signal.SIGUSR2, lambda number, _frame: notices.append(number))
        if outcome.status not in ("interrupted", "failed"):  # The signal may have killed a rank.
            return outcome
        fate = _fate_in_slurm()
        if fate == "requeued":
            raise SystemExit(128 + signal.SIGTERM)
        if notices or fate == "pre-empted":
            try:
                requeue(signal.SIGUSR2, None)
            except (RuntimeError, OSError, subprocess.SubprocessError) as error:
                return replace(outcome, error=_not_requeued(error))
    return outcome


def _fate_in_slurm() -> Literal["requeued", "pre-empted"] | None:
    """What Slurm has done with this job, if it is one of Slurm's."""
    if os.environ.get("SUBMITIT_EXECUTOR") != "slurm":
        return None
    job = f"--jobs={os.environ['SLURM_JOB_ID']}"
    query = ["squeue", "--noheader", "--states=all", job, "--Format=RestartCnt,PreemptTime"]
    try:
        restarts, preempted = subprocess.check_output(query, text=True, timeout=20).split()[:2]
        if int(restarts) > int(os.environ.get("SLURM_RESTART_COUNT", "0")):
            return "requeued"
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return None if preempted in ("N/A", "None", "Unknown") else "pre-empted"


def _not_requeued(error: Exception) -> str:
    if "too many times" in str(error):
        return "its job ran out of time too often; raise timeout_min or max_num_timeout"
    return f"its job was stopped, and could not be requeued: {error}"
