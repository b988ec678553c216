"""Write stored/: a small model and a half-finished run, in today's formats.

Run it as `python -m tests.replay.make_stored`. Once a format is released, its files must stay as
they are: they show that newer versions still read them.
"""

import json
import os
import shutil
import signal
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

from expctl.config.compose import compose
from expctl.core.signals import Interrupted
from expctl.plan.plan import make_plan
from expctl.runner import run_plan
from expctl.runs.monitor import Monitor
from tests.runs.support import read_json, write_experiment

STORED = Path(__file__).absolute().parent / "stored"


class StopHalfway(Monitor):
    def epoch_ended(self, epochs):
        if len(epochs) == 2:
            signal.raise_signal(signal.SIGTERM)


def run(folder, monitor=None):
    config = compose("tiny.yaml", [f"run_dir={folder}", "test.model_path=best:train"])
    run_plan(make_plan(config, Path.cwd()), quiet=True, monitor=monitor)


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_experiment()
        run("whole")
        with suppress(Interrupted):
            run("half", StopHalfway())
        Path("whole/model.safetensors").rename("model.safetensors")
        Path("whole/results.json").rename("whole.json")
        for folder in ("whole", "half/logs", "half/tensorboard"):
            shutil.rmtree(folder)
        for file in ("tiny.yaml", "half/report.html", "half/.lock"):
            Path(file).unlink()
        facts = read_json("half/provenance.json") | {"command_line": "expctl tiny.yaml"}
        facts["hardware"] |= {"host": "host", "processor": "processor"}
        facts["versions"]["system"] = "Linux"
        text = json.dumps(facts, indent=1).replace(os.fspath(Path.cwd()), "/lab")
        Path("half/provenance.json").write_text(text + "\n")
        shutil.rmtree(STORED, ignore_errors=True)
        shutil.copytree(".", STORED)


if __name__ == "__main__":
    main()
