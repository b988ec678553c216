"""Every test runs in an empty folder of its own, with a cache of its own."""

from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from expctl.cli.main import main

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
