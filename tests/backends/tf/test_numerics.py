import numpy as np
import pytest

from expctl.backends.tf.numerics import Numerics, tf


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_16_bit_products_keep_gradients_of_any_size(half):
    random = np.random.default_rng(0)
    a, b, upstream = (random.normal(size=s).astype("f") for s in [(50, 4), (4, 3), (50, 3)])

    @tf.function(autograph=False)
    def computed(a, b, upstream):
        product = Numerics(tf.float32, tf.as_dtype(half)).product(tf.matmul, a, b)
        return product, *tf.gradients(product, [a, b], upstream)

    # float16 itself ends at 6e-8 and 65504.
    for size in (0, 1e-12, 1, 1e9):
        scaled = upstream * np.float32(size)
        exact = a @ b, scaled @ b.T, a.T @ scaled
        for found, expected in zip(computed(a, b, scaled), exact, strict=True):
            assert found.dtype == tf.float32
            assert np.abs(found - expected).max() <= 0.02 * np.abs(expected).max()
    assert np.abs(computed(a, b, upstream)[0] - a @ b).max() > 1e-5
