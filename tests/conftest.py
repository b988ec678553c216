"""Every test runs in an empty folder of its own, with a cache of its own."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from expctl.cli.main import main

# A test may import TensorFlow before expctl does, and must get the kernels that a subprocess gets.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXPCTL_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(autouse=True)
def _no_plugins(monkeypatch):
    """A plugin that one test loads is not in the provenance of the next one's runs."""
    monkeypatch.setattr("expctl.core.plugins._BY_MODULE", {})


@dataclass
class Outcome:
    """What a command line gave."""

    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


@pytest.fixture
def cli(capfd):
    """Runs the command line in this process: `cli("check", "x.yaml", status=2).err`.

    Fails the test unless the exit status is `status`; None accepts any.
    """

    def run(*arguments, status=0):
        capfd.readouterr()
        try:
            returned = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            returned = stop.code
        outcome = Outcome(returned, *capfd.readouterr())
        assert status in (None, outcome.status), f"exit status {outcome.status}\n{outcome.text}"
        return outcome

    return run


TINY = """\
command: [train, test]
reader:
  files:
    train: ${config_dir}/tiny.ctf
  holdout: {validation: 0.25, test: 0.25}
  streams:
    x: {shape: [2]}
    labels: {shape: [2]}
network:
  vars: {hidden: 4}
  nodes:
    h: tanh(dense(x, hidden))
    z: dense(h, 2)
    ce: cross_entropy_with_softmax(labels, z)
    err: classification_error(labels, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 2, minibatch_size: 8, learning_rate: 0.5}
"""


@pytest.fixture
def tiny():
    """Writes tiny.yaml, with any further lines, and its data: is a point above the diagonal?"""

    def write(more=""):
        points = [(a - 3.5, b - 3.25) for a in range(8) for b in range(8)]
        lines = (f"|x {a} {b} |labels {int(a > b)} {int(a < b)}\n" for a, b in points)
        Path("tiny.ctf").write_text("".join(lines))
        Path("tiny.yaml").write_text(TINY + more)
        return "tiny.yaml"

    return write


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of ids: an archive's hold the time, and parallel workers must agree on ids."""
    return argname if isinstance(val, bytes) else None
