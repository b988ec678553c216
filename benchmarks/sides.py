"""One measurement of one side: expctl through its command, or a peer through its script."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
EXPCTL = Path(sys.executable).with_name("expctl")
EPOCHS = {"A": 20, "B": 4, "C": 3, "E": 3, "G": 4, "T": 3}
TUNED = {"TF_ENABLE_ONEDNN_OPTS": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    megabytes: float


def run(command, environment=None) -> Finished:
    """Run a command to its end, with its wall time and its peak memory."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=errors, env=os.environ | (environment or {})
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(process.args)} failed:\n{errors.read()[-2000:]}")
        return Finished(out.read(), seconds, usage.ru_maxrss / 1024)


def expctl(data: Path, workload: str, *overrides: str):
    """The finished process and its results.json."""
    with tempfile.TemporaryDirectory() as scratch:
        experiment, folder = HERE / "workloads" / f"{workload}.yaml", Path(scratch, "run")
        done = run([EXPCTL, experiment, f"vars.data={data}", f"run_dir={folder}", *overrides])
        return done, json.loads((folder / "results.json").read_text())


def expctl_training(data: Path, workload: str, bucket: bool, *keys: str) -> dict:
    epochs = f"sgd.max_epochs={EPOCHS.get(workload, 2)}"
    done, record = expctl(
        data, workload, "command=train", epochs, "profile=true", f"reader.bucket={bucket}", *keys
    )
    first, *steady = record["results"][0]["epochs"]
    best = min(epoch["seconds"] for epoch in steady)
    return {
        "rate": first["samples"] / best,
        "warm_up": max(first["seconds"] - best, 0),
        "loss": steady[-1]["metrics"]["ce"],
        "megabytes": done.megabytes,
    }


def expctl_inference(data: Path, workload: str) -> dict:
    """The best of several whole commands, each of which loads the model and opens the data."""
    blocks = {f"{action}{n}": action for action in ("test", "write") for n in range(5)}
    keys = [f"{name}.action={action}" for name, action in blocks.items()]
    keys += [f"{name}.writer=npz" for name, action in blocks.items() if action == "write"]
    _, record = expctl(
        data, workload, f"command=train:{':'.join(blocks)}", "sgd.max_epochs=1", *keys
    )
    samples = record["results"][1]["samples"]
    return {
        action: samples / min(r["seconds"] for r in record["results"] if r["action"] == action)
        for action in ("test", "write")
    }


@dataclass(frozen=True)
class Peer:
    python: Path
    script: str
    flags: tuple[str, ...] = ()

    def _run(self, data: Path, workload: str, *flags):
        arguments = [
            workload,
            data / f"{workload}.npz",
            EPOCHS.get(workload, 2),
            *self.flags,
            *flags,
        ]
        done = run([self.python, HERE / "peers" / self.script, *arguments], TUNED)
        return done, json.loads(done.output.splitlines()[-1])

    def training(self, data: Path, workload: str, bucket: bool) -> dict:
        done, found = self._run(data, workload, *["--by-length"] * bucket)
        return {
            "rate": found["samples_per_second"],
            "loss": found["final_loss"],
            "megabytes": done.megabytes,
        }

    def inference(self, data: Path, workload: str) -> dict:
        with tempfile.TemporaryDirectory() as scratch:
            return self._run(data, workload, "--infer", Path(scratch, "z.npz"))[1]
