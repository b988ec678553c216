import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from expctl.backends.hardware import Gpu
from expctl.backends.survey import Survey
from expctl.cli import checkup
from expctl.cli.checkup import NETWORKS, Training
from tests.backends.mock_cuda import A100, V100, install


@pytest.mark.slow
def test_four_networks_learn_on_the_cpu(cli, monkeypatch):
    install(monkeypatch)
    monkeypatch.setattr("expctl.cli.commands.doctor.survey", Survey)
    shown = cli("doctor").out
    assert [line.split()[1] for line in shown.splitlines() if "learns:" in line] == [*NETWORKS]
    assert shown.endswith("Every device trains.\n")
    assert not [*Path().iterdir()]


def test_a_gpu_is_held_against_the_cpu(cli, monkeypatch):
    def trainings(device):
        dense, *others = (Training(name, [2.0, 1.0], 100) for name in NETWORKS[:3])
        if device == "cpu":
            return [dense, *others]
        return [
            Training("dense", [2.0, 1.00002], 700),
            replace(others[0], criterion=[2.0, 1.01]),
            Training("recurrent", error="no ptxas"),
        ]

    install(monkeypatch, V100, A100)
    found = Survey({1: Gpu(0, A100[0], "8.0", None)}, "9.10", ["A doubt."])
    monkeypatch.setattr("expctl.cli.commands.doctor.survey", lambda: found)
    monkeypatch.setattr("expctl.cli.commands.doctor.trainings", trainings)
    shown = " ".join(cli("doctor", status=1).out.split())
    assert f"GPU {V100[0]}, which cannot be used GPU 0: {A100[0]}" in shown
    assert "GPU 0 dense 700 agrees with the CPU to 2e-05, at 7 times its speed" in shown
    assert "GPU 0 convolutional 100 WRONG: the criterion is 1.00% off" in shown
    assert shown.endswith("GPU 0 recurrent FAILED: no ptxas Found 3 problems.")


def test_a_network_that_ends_its_process_does_not_stop_the_others(monkeypatch):
    Path("python").write_text(
        "#!/bin/sh\nshift 5\nfor name; do\n"
        "[ $name = dense ] && echo 'libdevice not found at .' >&2 && exit 1\n"
        f"[ $name = recurrent ] && echo 'last words' >&2 && kill -{signal.SIGKILL:d} $$\n"
        'echo "{\\"network\\": \\"$name\\"}"\ndone\n'
    )
    Path("python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(Path("python").absolute()))
    dense, convolutional, recurrent, attention = (done.error for done in checkup.trainings(0))
    assert "CUDA's libdevice" in dense
    assert recurrent == "its process ended by SIGKILL: last words"
    assert convolutional is attention is None
