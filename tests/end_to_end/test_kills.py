"""Real processes, stopped at random times, end as if they had never been."""

import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from expctl.cli.main import main
from tests.runs.support import figures, read_json, write_data, write_experiment

EXPCTL = [sys.executable, "-c", "import sys; from expctl.cli.main import main; sys.exit(main())"]
CONTROLLED = [
    "sgd.max_epochs=60",
    "sgd.checkpoint_every=10",
    "sgd.early_stopping={patience:40}",
    "sgd.auto_adjust={rate:after_epoch,decrease_factor:0.95}",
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
        code = stop(arguments, number, chance.uniform(0, 0.04))
        expected = (-number, "died") if number == signal.SIGKILL else (128 + number, "interrupted")
        assert (code, status(capfd)) == expected
        assert read_json("cut/results.json")["results"][0]["command"] == "train"
        arguments = ["resume", "cut"]
    assert main(arguments) == 0
    assert figures("cut") == figures("whole")
    models = [Path(folder, "model.safetensors").read_bytes() for folder in ("cut", "whole")]
    assert models[0] == models[1]
