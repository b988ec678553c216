"""Minibatches and shapes at the edge of what TensorFlow's kernels take."""

import numpy as np
import pytest

from expctl.backends.tf.evaluator import Evaluator
from expctl.core.errors import ExpctlError
from tests.backends.computing import data_set, model_of, per_record, per_step, values


def gradients(text, data):
    evaluator = Evaluator(model_of({"z": text}, data.streams), ["z"], data, "float")
    return evaluator.gradients(evaluator.tensors_of(data.columns))


def test_sequences_of_images_may_all_be_empty():
    data = data_set(x=per_step([np.zeros((0, 4, 4, 2))] * 2))
    found, of = gradients("avg_pool(max_pool(conv_transpose(conv(x, 2, 2), 3, 2), 2), 2)", data)
    assert found["z"].rows.shape == (0, 1, 1, 3)
    assert not any(column.rows.any() for column in of.values())


@pytest.mark.parametrize(
    "text", ["argmax(x, axis=2)", "reduce_sum(x, axis=[0, 2, 4, 6])", f"pad(x, {[[1, 1]] * 7})"]
)
def test_more_axes_than_a_kernel_takes_get_advice(text):
    with pytest.raises(ExpctlError, match="reshape its input to merge some"):
        gradients(text, data_set(x=per_record(np.ones([2] * 8))))


@pytest.mark.parametrize("text", ["dense(x, 2) + 11", "x + 11 + [1, 2]"])
def test_a_number_beside_a_bias_survives_tensorflows_optimiser(text):
    x = np.ones((3, 2))
    model = model_of({"z": text}, (data := data_set(x=per_record(x))).streams)
    weights, bias = model.tensors.get("z.W", np.eye(2)), model.tensors.get("z.b", [1, 2])
    assert values(model, data, ["z"])["z"].rows == pytest.approx(x @ weights + bias + 11)
