"""A training that is no longer finite says where that began."""

import numpy as np
import pytest

from tests.training.running import W, X, Y, regression, write_ctf


def spoiled(row, value):
    """The data with a first column that is 1, but for one row."""
    x = X.copy()
    x[:, 0], x[row, 0] = 1, value
    return x


def failure(cli, loss, sgd=None, reader=None, **nodes):
    nodes |= {"loss": f"squared_error(z, y) + {loss}"}
    config = regression(network={"nodes": nodes}, sgd=sgd or {}, reader=reader or {})
    return " ".join(cli(config, status=1).err.split())


def test_the_first_node_its_inputs_range_and_the_records_are_named(cli):
    write_ctf("train.ctf", x=spoiled(18, -2), y=Y)
    masked = "where(x[0] > 5, log(-1 - x[0]), 0)"
    err = failure(
        cli, f"{masked} + 2 * l", {"accumulate": 2}, {"shuffle": True}, l="log(relu(x[0]))"
    )
    assert "is -inf, from log(relu(x[0])) in the node l, where relu(x[0]) is from 0 to 1." in err
    assert "That is for record 19 of" in err
    assert "lower learning rate" not in err


@pytest.mark.parametrize("sgd", [{}, {"checkpoint_every": 1}], ids=["within a chunk", "at its end"])
def test_a_gradient_is_traced_to_the_op_that_it_came_through(cli, sgd):
    write_ctf("train.ctf", x=spoiled(11, 0), y=Y)
    err = failure(cli, "tanh(d) + r + abs(d)", sgd, d="square(x[0] * z[0])", r="sqrt(d)")
    assert "In minibatch 2, all values are finite, but the gradient of sqrt(d) in the node r" in err
    assert "d is from 0 to" in err
    assert "record 12 of" in err


def test_within_a_loop_the_op_of_the_earliest_step_is_named(cli):
    write_ctf("train.ctf", x=np.split(spoiled(11, -50), [7, 9, 14]), y=np.split(Y, [7, 9, 14]))
    steps = {"streams": {name: {"sequence": True} for name in "xy"}}
    nodes = {"a": "x[0] + tanh(past_value(h))", "h": "sqrt(a)"}
    err = failure(cli, "h", {"minibatch_size": 22}, steps, **nodes)
    assert "is nan, from sqrt(a) in the node h, where a is from -49" in err
    assert "record 3 of" in err


def test_an_update_that_overflows_names_its_parameter(cli):
    write_ctf("train.ctf", x=1000 * X, y=X @ W)
    err = failure(cli, "0", {"learning_rate": 1e308})
    assert "The update from minibatch 1 made W not finite. Try a lower learning rate" in err
