"""A sum of three terms is the same whichever of them no other kernel still needs."""

import numpy as np
import pytest
import tensorflow as tf

from expctl import backends
from expctl.backends.process import borrowed_process
from expctl.backends.tf.sums import gradients_of
from expctl.backends.tf.tracing import Traced
from expctl.core.settings import Settings
from expctl.parallel.communicator import Communicator

TERMS = np.random.default_rng(0).uniform(size=(3, 256)).astype(np.float32)


def as_a_gradient(a, b, c):
    x = tf.sqrt(a)
    return gradients_of([x, x, x], [x], [a, b, c])[0]


@pytest.mark.parametrize("side_by_side", [False, True])
@pytest.mark.parametrize("added", [as_a_gradient, lambda a, b, c: a + b + c])
def test_terms_are_added_from_left_to_right(added, side_by_side):
    def last_is_free(a, b, c):
        return added(a, b, tf.abs(c)), a, b

    with borrowed_process():
        backends.start(Settings(), Communicator())
        specs = [tf.TensorSpec([256])] * 3
        found, *_ = Traced(last_is_free, specs, False, "stepping", side_by_side)(*TERMS)
    a, b, c = TERMS
    assert (a + b + c != c + b + a).any()
    np.testing.assert_array_equal(found, a + b + c)
