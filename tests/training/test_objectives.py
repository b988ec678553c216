"""A step runs its objectives in order, each on the weights that the one before it left."""

import pytest
from numpy.testing import assert_allclose

from expctl.backends.step import Objective
from expctl.core.settings import Settings
from expctl.parallel.communicator import Communicator
from expctl.runs.monitor import Monitor
from expctl.training.learners import Learners
from expctl.training.loop import Trainer
from expctl.training.options import SgdOptions
from expctl.training.spec import TrainingSpec
from tests.backends.computing import data_set, model_of, per_record
from tests.training.running import Learner, X, Y, minibatches, tensors

NODES = {
    "A": "parameter([3, 2])",
    "B": "parameter([3, 2])",
    "teacher": "squared_error(x @ A - x @ B, y)",
    "loss": "squared_error(x @ B, x @ A)",
}


class TwoObjectives(TrainingSpec):
    @property
    def learners(self):
        one = Learners.of(self.sgd, self.model.graph)
        objectives = Objective("teacher", {"A": 1}), Objective("loss", {"B": 0})
        return Learners(one.options, one.chains, one.learner_of, objectives)


@pytest.mark.parametrize("parallel", [{}, {"gradient_bits": 64}], ids=["whole", "in halves"])
def test_each_objective_moves_its_own_parameters(parallel):
    data = data_set(x=per_record(X), y=per_record(Y))
    keys = {"learning_rate": 0.1, "momentum": 0.5}
    learners = [{"parameters": "A", "optimizer": "adam"}]
    sgd = SgdOptions(max_epochs=1, minibatch_size=8, learners=learners, parallel=parallel, **keys)
    settings = Settings(precision="double", parallel_train=bool(parallel))
    model = model_of(NODES, data.streams, criterion="loss")
    spec = TwoObjectives(model, data, None, sgd, settings, "out/model.safetensors", shuffle=False)
    result = Trainer(spec, Communicator(), Monitor()).train()

    a = Learner(model.tensors["A"], keys | {"optimizer": "adam"})
    b, total = Learner(model.tensors["B"], keys), 0
    for rows in minibatches(8):
        x = X[rows]
        a.update(2 * x.T @ (x @ (a.w - b.w) - Y[rows]), len(rows))
        error = x @ (b.w - a.w)
        b.update(2 * x.T @ error, len(rows))
        total += (error**2).sum()
    assert_allclose(tensors()["A"], a.w)
    assert_allclose(tensors()["B"], b.w)
    assert result.epochs[0].metrics["loss"] == pytest.approx(total / len(X))
