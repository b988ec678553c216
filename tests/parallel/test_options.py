import pytest


@pytest.mark.parametrize("bits", ["3", "1:24", "128", "0"])
def test_bits_are_a_power_of_two(cli, tiny, bits):
    err = cli("check", tiny(), f"sgd.parallel.gradient_bits={bits}", status=2).err
    assert "sgd.parallel.gradient_bits" in err and "must be" in err


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ("{block_size: 9}", "block_size: has no effect on data_parallel"),
        ("{method: model_averaging, nesterov: false}", "nesterov: has no effect on model_av"),
        ("{method: block_momentum, gradient_bits: 1}", "gradient_bits: has no effect on block_"),
        ("{gradient_bits: 4, zero_threshold: false}", "has no effect without gradient_bits: 1"),
        ("{gradient_bits: 1, zero_threshold: false, start_epoch: 2}", None),
        ("{start_epoch: 3}", "start_epoch: is after the last epoch"),
    ],
)
def test_a_key_that_does_nothing_gets_a_warning(cli, tiny, keys, warning):
    text = cli("check", tiny(), f"sgd.parallel={keys}").text
    assert warning in text if warning else "sgd.parallel." not in text
