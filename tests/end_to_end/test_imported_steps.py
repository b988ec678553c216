"""An imported CNTK config takes CNTK's steps."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from tests.training.running import X, Y, tensors, write_ctf

CONFIG = """command = fit ; precision = double
fit = [
    action = "train" ; modelPath = "out/model.dnn"
    BrainScriptNetworkBuilder = {
        x = Input {3} ; y = Input {2}
        W = ParameterTensor {(2:3), initValue = 0}
        loss = SquareError (BS.Sequences.Last (y), W * BS.Sequences.Last (x), tag = "criterion")
    }
    SGD = [ maxEpochs = 1 ; minibatchSize = 22 ; learningRatesPerMB = 0.1 ; momentumPerMB = 0 ]
    reader = [
        readerType = "CNTKTextFormatReader" ; file = "train.ctf"
        input = [ x = [ dim = 3 ; format = "dense" ] ; y = [ dim = 2 ; format = "dense" ] ]
    ]
]
"""


def test_a_rate_per_minibatch_is_divided_by_its_steps_for_a_criterion_per_sequence(cli):
    write_ctf("train.ctf", x=np.split(X, 2), y=np.split(Y, 2))
    Path("x.cntk").write_text(CONFIG)
    cli("import", "x.cntk", "-o", "x.yaml")
    cli("x.yaml")
    last = [10, 21]
    assert_allclose(tensors()["W"], 0.1 / 22 * 2 * X[last].T @ Y[last])
