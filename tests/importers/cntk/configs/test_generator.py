"""Expected values are those of C++'s mt19937_64 and of CNTK's logs."""

from itertools import islice

import numpy as np
import pytest

from expctl.importers.cntk.network.generator import normal, twister, uniform


def test_the_twister_gives_the_value_that_the_cpp_standard_requires():
    outputs = np.concatenate(list(islice(twister(5489), 33)))
    assert outputs[9999] == 9981545732273789042


def test_first_draws():
    assert 0.05 * uniform(1, 3) == pytest.approx([-0.03661234, -0.03635930, -0.00487851], abs=1e-8)
    assert normal(1, 3) == pytest.approx([-0.22770230, -0.25937725, -0.61281863], abs=1e-8)


def test_normal_draws_have_normal_tails():
    draws = normal(2, 40_000)
    assert draws.std() == pytest.approx(1, abs=0.02)
    assert 8 < (abs(draws) > 3.45).sum() < 45


def test_brainscript_seeds_the_last_layer_first(configs):
    body = """z = Sequential (ConvolutionalLayer {16, (5:5), pad = true} :
        MaxPoolingLayer {(2:2), stride = (2:2)} : DenseLayer {64} : LinearLayer {10}) (x)"""
    text = (
        configs.brainscript(body, "28:28:1")
        .replace("Input {2}", "Input {10}")
        .replace("dim = 2", "dim = 10")
    )
    arrays = configs.convert(text, cntk_weights=True).arrays
    firsts = [array.flat[0] for array in arrays.values()]
    logged = [(3, 0.118818), (2, 0.043301), (1, 0.284747)]
    expected = [uniform(seed, 1)[0] * bound for seed, bound in logged]
    assert sorted(firsts) == pytest.approx(sorted(expected), abs=1e-6)
