import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pydantic import ValidationError

from expctl.core.schedules import Moment, parse_schedule
from expctl.training.options import SgdOptions


def at(written, epochs):
    """At some points of a training of ten epochs of 100 samples."""
    moments = (Moment(int(e), np.array([int(100 * e)]), np.array([e % 1]), 10) for e in epochs)
    return [parse_schedule(written).at(moment)[0] for moment in moments]


@pytest.mark.parametrize(
    ("written", "epochs", "expected"),
    [
        (0.5, [0, 99], [0.5, 0.5]),
        ("4:8", [0.9, 1, 50], [4, 8, 8]),
        (" 1e-2 * 2 : 3 ", [1.9, 2], [0.01, 3]),
        ([1, "2*2", 3], [0, 1, 2, 3], [1, 2, 2, 3]),
        ("1*1000000000000:2", [10**6], [1]),
        ({"values": "1*2:2:3", "every": 75}, [1.25, 1.5, 2, 2.25], [1, 2, 2, 3]),
        ({"peak": 2, "warmup": 2, "start": 1}, [0, 1, 2, 4, 6], [1, 1.5, 2, 1 + 0.5**0.5, 1]),
        ({"peak": 2, "decay": "linear", "final": 1, "epochs": 4}, [0, 1, 9], [2, 1.75, 1]),
        ({"peak": 1, "decay": "exponential", "final": 0.01}, [0, 5], [1, 0.1]),
        ({"peak": 1, "decay": "none", "warmup": 0.5}, [0.25, 9], [0.5, 1]),
    ],
)
def test_values(written, epochs, expected):
    assert_allclose(at(written, epochs), expected)
    assert parse_schedule(parse_schedule(written).written()) == parse_schedule(written)


@pytest.mark.parametrize(
    ("key", "written", "message"),
    [
        ("learning_rate", "0.1:", "reads like 0.1"),
        ("learning_rate", "0,1", "reads like 0.1"),
        ("learning_rate", "5*0.1", "number\\*epochs"),
        ("learning_rate", "nan", "not a number"),
        ("learning_rate", True, "not a number"),
        ("learning_rate", [], "1 to 100,000 entries"),
        pytest.param("learning_rate", "1:" * 100_000 + "1", "100,000 entries", id="long"),
        ("learning_rate", "1:-1", "0 or more"),
        ("learning_rate", {"peak": 1, "decay": "exponential"}, "final value above 0"),
        ("momentum", "0.9:1", "below 1"),
        ("minibatch_size", 2.5, "whole number"),
        ("minibatch_size", {"peak": 8}, "cannot follow a curve"),
    ],
)
def test_refusals(key, written, message):
    with pytest.raises(ValidationError, match=message):
        SgdOptions(**{key: written})


@given(st.text("0123456789.:*e- ", max_size=12))
def test_any_text_gives_finite_values_or_a_refusal(text):
    with contextlib.suppress(ValidationError):
        schedule = SgdOptions(learning_rate=text).learning_rate
        assert all(0 <= value < np.inf for value in at(schedule, [0, 1, 7]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("written", "value"),
    [
        ({"values": "1:2", "every": 10**30}, 1),
        ({"peak": 1e308, "decay": "none"}, 1e308),
        ({"peak": 1, "start": 1, "warmup": 1e308}, 1),
    ],
)
def test_huge_numbers_do_not_overflow(written, value):
    moment = Moment(3, np.array([10**11]), np.array([0.5]), 9)
    assert parse_schedule(written).at(moment).tolist() == [value]
