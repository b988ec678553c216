"""How much is scored at a time, where the user does not say."""

import numpy as np
import pytest

from expctl.evaluation.scoring import in_file_order
from tests.backends.computing import data_set, model_of, per_step


@pytest.mark.parametrize(
    ("text", "sequences"), [("lstm(x, 4)", 32), ("attend(lstm(x, 2), x, x)", 1), ("tanh(x)", 1)]
)
def test_only_a_loop_without_attention_takes_many_long_sequences(text, sequences):
    data = data_set(x=per_step([np.zeros((3000, 2))] * 64))
    minibatches = in_file_order(model_of({"z": text}, data.streams), data, ["z"], None)
    assert set(np.diff(minibatches.bounds)) == {sequences}
