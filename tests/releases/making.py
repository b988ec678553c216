"""What the scripts that make each format's files share. It imports under every release."""

import json
import shutil
import signal
from pathlib import Path
from unittest.mock import patch

from expctl.core.signals import Interrupted


def stopping_after(epochs, recorder):
    """A block whose runs get SIGTERM after so many epochs in all; with None, never."""
    ended, seen = recorder.epoch_ended, []

    def epoch_ended(self, results):
        ended(self, results)
        seen.append(results)
        if len(seen) == epochs:
            signal.raise_signal(signal.SIGTERM)
            raise Interrupted(signal.SIGTERM)  # A sweep's thread does not hear the signal.

    return patch.object(recorder, "epoch_ended", epoch_ended)


def tidy(scratch):
    """Make runs fit to be stored: small, and with no word of the machine that made them."""
    for pattern in ("logs", "tensorboard", "report.html", ".lock"):
        for path in list(Path().rglob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for pattern in ("*.checkpoints", "*.epoch*"):
        for path in list(Path("whole").rglob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path in Path().rglob("provenance.json"):
        facts = json.loads(path.read_text())
        facts["hardware"] |= {"host": "host", "processor": "processor"}
        facts["versions"]["system"] = "Linux"
        path.write_text(json.dumps(facts, indent=1) + "\n")
    for path in [*Path().rglob("*.json*"), *Path().rglob("*.yaml"), *Path().rglob("*.csv")]:
        path.write_text(path.read_text().replace(scratch, "/lab"))
