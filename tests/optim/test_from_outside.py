"""One file of another package adds an optimiser."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.training.running import W, loss_and_gradient, minibatches, regression, tensors

MODULE = '''
from expctl.core.options import Fraction
from expctl.core.schedules import RateSchedule
from expctl.optim.base import Optimizer


class Tiger(Optimizer):
    """m = β·m + (1 − β)·ḡ, and the step is α·(bite·sign(m) + weight_decay·w)."""

    keeps = ("velocity",)

    beta1: Fraction = 0.5
    """Decay of the velocity."""
    weight_decay: float = 0.25
    """Decay of the weight."""
    bite: RateSchedule
    """The size of the sign."""

    def step(self, update, xp):
        m = self.beta1 * update.state["velocity"] + (1 - self.beta1) * update.mean_gradient
        direction = self.bite * xp.sign(m) + self.weight_decay * update.weight
        return update.step_size * direction, {"velocity": m}
'''


@pytest.fixture
def expctl():
    """Runs the command with the package on the path, as pip would leave it."""
    (info := Path("site/zoo-1.0.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: zoo\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[expctl.optimizers]\ntiger = zoo:Tiger\n")
    Path("site/zoo.py").write_text(MODULE, encoding="utf-8")

    def run(*arguments, status=0):
        env = {**os.environ, "PYTHONPATH": str(Path("site").absolute())}
        command = [sys.executable, "-m", "expctl", *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return " ".join((done.stdout + done.stderr).split())

    return run


@pytest.mark.slow
def test_it_has_keys_of_its_own_and_chains_with_the_built_in_transforms(expctl):
    file = regression(sgd={"optimizer": "tiger", "l2": 0.5, "clip_threshold": 1, "beta2": 0.5})
    assert "sgd.bite tiger needs it" in expctl("check", file, status=2)
    assert "has no effect on tiger" in expctl(file, "sgd.bite=[2,1]")

    w, m = W, 0
    for bite in (2, 1, 1):
        for rows in minibatches(8):
            mean = np.clip(loss_and_gradient(w, rows)[1] / len(rows), -1, 1) + 0.5 * w
            m = 0.5 * m + 0.5 * mean
            w = w - 0.1 * (bite * np.sign(m) + 0.25 * w)
    assert_allclose(tensors()["W"], w)
