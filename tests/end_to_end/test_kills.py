"""Runs that are killed, at random times or between any two writes, end as unbroken ones."""

import json
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from expctl.cli.main import main
from tests.runs.support import figures, read_json, write_data, write_experiment

EXPCTL = [sys.executable, "-c", "import sys; from expctl.cli.main import main; sys.exit(main())"]
CONTROLLED = [
    "sgd.max_epochs=30",
    "sgd.checkpoint_every=25",
    "sgd.early_stopping={patience:20}",
    "sgd.auto_adjust={rate:after_epoch,decrease_factor:0.95,rollback:false}",
    "test.model_path=best:train",
]


def epochs_logged():
    log = Path("cut/logs/rank0.log")
    return log.read_text().count("[Training]") if log.exists() else 0


def stop(arguments, number, delay):
    """Send the signal so long after the process has trained one more epoch."""
    before = epochs_logged()
    with subprocess.Popen([*EXPCTL, *arguments], stderr=subprocess.DEVNULL) as process:
        while epochs_logged() == before and process.poll() is None:
            time.sleep(0.005)
        time.sleep(delay)
        process.send_signal(number)
    return process.returncode


def outcome(folder):
    lines = len(Path(folder, "metrics.jsonl").read_text().splitlines())
    return figures(folder), lines, Path(folder, "model.safetensors").read_bytes()


def status(capfd):
    capfd.readouterr()
    main(["runs", "cut", "--format", "json"])
    return json.loads(capfd.readouterr().out)[0]["status"]


def test_a_run_survives_kills_at_random_times(capfd):
    file, chance = write_experiment(), random.Random(1)
    write_data("train.npz", 1, records=600)
    assert main([file, *CONTROLLED, "run_dir=whole"]) == 0
    arguments = [file, *CONTROLLED, "run_dir=cut"]
    for number in (signal.SIGKILL, signal.SIGUSR1, signal.SIGKILL):
        code = stop(arguments, number, chance.uniform(0, 0.03))
        expected = (-number, "died") if number == signal.SIGKILL else (128 + number, "interrupted")
        assert (code, status(capfd)) == expected
        assert read_json("cut/results.json")["results"][0]["command"] == "train"
        arguments = ["resume", "cut"]
    assert main(arguments) == 0
    assert outcome("cut") == outcome("whole")


def test_a_run_resumes_from_its_folder_as_it_was_before_each_write(monkeypatch):
    copies, replace = [], Path.replace

    def copy_then_replace(source, target):
        if Path("whole/provenance.json").exists():
            copies.append(shutil.copytree("whole", f"copy{len(copies)}"))
        return replace(source, target)

    shorter = ["sgd.max_epochs=2", "sgd.checkpoint_every=4", "make_mode=false"]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_replace)
        assert main([write_experiment(), *CONTROLLED, *shorter, "run_dir=whole"]) == 0
    assert len(copies) > 10
    for copy in copies:
        assert main(["resume", copy]) == 0
        assert outcome(copy) == outcome("whole"), copy
