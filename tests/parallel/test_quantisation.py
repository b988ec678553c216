import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.parallel.communicator import Communicator
from expctl.parallel.gradients import GradientSum
from expctl.parallel.quantisation import Code
from tests.parallel.by_hand import quantised

BITS = st.sampled_from([1, 2, 4, 8, 16, 32])
SEEDS = st.integers(0, 2**32)


@given(BITS, st.booleans(), st.integers(0, 4), st.integers(1, 19), SEEDS)
def test_rows_are_packed_and_come_back_as_the_formula_says(bits, at_zero, rows, width, seed):
    x = np.random.default_rng(seed).standard_cauchy((rows, width))
    x[1:2] = 0
    code = Code(bits, x.dtype, at_zero)
    coded = code.encode(x)
    assert coded.dtype == np.uint8 and coded.shape == (rows, 16 + (width * bits + 7) // 8)
    expected = np.reshape([quantised(row, bits, at_zero) for row in x], x.shape)
    np.testing.assert_allclose(code.decode(coded, width), expected, rtol=1e-7, atol=1e-6)


@given(BITS, st.lists(st.lists(st.integers(1, 4), max_size=4), min_size=1, max_size=4), SEEDS)
def test_what_quantising_loses_is_kept_for_later(bits, shapes, seed):
    size = sum(int(np.prod(shape)) for shape in shapes)
    totals = np.random.default_rng(seed).normal(size=(5, size + 3)).astype(np.float32)
    summed = GradientSum([list(map(tuple, shapes))], Communicator(), True, None)
    applied = np.array([summed(0, each, bits) for each in totals])
    assert applied.dtype == np.float32 and np.array_equal(applied[:, size:], totals[:, size:])
    owed = sum(summed.residuals or [0])
    np.testing.assert_allclose(applied.sum(0)[:size] + owed, totals.sum(0)[:size], atol=1e-4)


@pytest.mark.parametrize("bits", [1, 4])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_quantising_does_not_hide_divergence(bits, bad):
    total = GradientSum([[(3,)]], Communicator(), True, None)(0, np.array([1, bad, -1]), bits)
    assert not np.isfinite(total).all()
