"""AdamW and Muon follow PyTorch's formulas and defaults."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from expctl.cli.main import main
from tests.training.running import Learner, W, X, Y, minibatches, regression, tensors

NODES = {"b": "parameter([2], value=[0.5, -1])", "z": "x @ W + b"}


def followed(matrix, vector):
    for rows in minibatches(8) * 3:
        error = 2 * (X[rows] @ matrix.w + vector.w - Y[rows])
        matrix.update(X[rows].T @ error, len(rows))
        vector.update(error.sum(0), len(rows))
    assert_allclose(tensors()["W"], matrix.w, rtol=1e-6)
    assert_allclose(tensors()["b"], vector.w, rtol=1e-6)


def adamw(w, decay):
    return Learner(np.array(w), {"optimizer": "adam", "learning_rate": 0.1, "weight_decay": decay})


class MuonMatrix:
    """Newton-Schulz iterations are a polynomial in each singular value."""

    def __init__(self, decay, kept, scale):
        self.w, self.v, self.decay, self.kept, self.scale = W, 0, decay, kept, scale

    def update(self, g, n):
        self.v = self.kept * self.v + (1 - self.kept) * g / n
        u, s, vt = np.linalg.svd(self.kept * self.v + (1 - self.kept) * g / n, full_matrices=False)
        s = s / np.linalg.norm(s)
        for _ in range(5):
            s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
        self.w = self.w * (1 - 0.1 * self.decay) - 0.1 * self.scale * (u * s) @ vt


def test_adamw_decays_by_default_and_a_learner_can_opt_out():
    sgd = {"optimizer": "adamw", "learners": [{"parameters": "b", "weight_decay": 0}]}
    assert not main([regression(network={"nodes": NODES}, sgd=sgd)])
    followed(adamw(W, 0.01), adamw([0.5, -1], 0))


@pytest.mark.parametrize(
    ("keys", "matrix", "decay"),
    [
        ({}, (0.1, 0.95, 1), 0.01),
        (
            {"weight_decay": 0.2, "momentum": 0.5, "muon_scale": "match_rms_adamw"},
            (0.2, 0.5, 0.2 * 3**0.5),
            0.2,
        ),
    ],
)
def test_muon_takes_matrices_and_leaves_the_rest_to_adamw(keys, matrix, decay):
    assert not main([regression(network={"nodes": NODES}, sgd={"optimizer": "muon", **keys})])
    followed(MuonMatrix(*matrix), adamw([0.5, -1], decay))
