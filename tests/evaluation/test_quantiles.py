"""`quantiles` and `piecewise_linear`, which go by the training data."""

import numpy as np
import pytest

from expctl.data.columns import Column
from expctl.evaluation import quantiles
from expctl.evaluation.scoring import Evaluation
from expctl.parallel.communicator import Communicator
from tests.backends.computing import data_set, model_of, per_record, per_step, values
from tests.backends.exported import onnx_samples

RNG = np.random.default_rng(0)
SHARES = np.linspace(0, 1, 5)
TRAIN = np.stack([RNG.lognormal(size=101), np.full(101, 7), np.arange(101) == 3], 1)


def test_each_bin_is_filled_between_the_quantiles_of_the_training_data():
    train = data_set(
        x=per_record(TRAIN),
        s=per_step(np.split(TRAIN, [3, 3, 50])[:3] + [TRAIN[50:]] + [TRAIN[:0]] * 97),
    )
    nodes = {"y": "piecewise_linear(x, 4)", "q": "quantiles(2 * s, 4)", "m": "normalize(x)"}
    model = Evaluation("double").precomputed(model_of(nodes, train.streams), train, [*nodes])
    edges = np.quantile(TRAIN, SHARES, axis=0).T
    np.testing.assert_allclose(model.tensors["q"], 2 * edges)
    new = np.array([[-1, 6, 0], [0.7, 7, 1], [1.3, 8, 0.25], [99, 7, 2]])
    expected = np.zeros((4, 3, 4))
    for k in range(4):
        expected[:, 0, k] = np.interp(new[:, 0], edges[0, k : k + 2], [0, 1])
    expected[:, 2, 3] = [0, 1, 0.25, 1]
    found = values(model, data_set(x=per_record(new)), ["y"])["y"].rows
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(onnx_samples(model, ["y"], {"x": new})["y"], expected, atol=1e-6)


class Ranks(Communicator):
    """Ranks that run one after the other, of which the last hears them all."""

    def __init__(self):
        self.heard = []

    def gather_all(self, value):
        self.heard.append(value)
        return self.heard


def test_much_data_gives_near_quantiles_however_it_is_divided(monkeypatch):
    monkeypatch.setattr(quantiles, "MOST_SAMPLES", 2000)
    rows = np.stack([np.arange(20_000), np.arange(20_000) % 2 * 1e4 + 1e4], 1)

    def measured(ranks, size, communicator):
        batches = [(at, Column(rows[at])) for at in np.split(np.arange(len(rows)), size)]
        shares = [batches[rank::ranks] for rank in range(ranks)]
        return [quantiles.quantiles_of(s.copy, 2, 4, len(rows), communicator) for s in shares][-1]

    alone = measured(1, 50, Communicator())
    assert alone[0] == pytest.approx(SHARES * 19_999, abs=700)
    assert alone[:, [0, -1]].tolist() == [[0, 19_999], [1e4, 2e4]]
    assert (measured(3, 8, Ranks()) == alone).all()
    monkeypatch.setattr(quantiles, "_NUMBERS_AT_ONCE", 1)
    assert (measured(1, 4, Communicator()) == alone).all()
