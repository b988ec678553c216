"""Chains, without a backend, and what of them shapes the compiled step."""

import subprocess
import sys

import pytest

from expctl.optim.chain import Chain
from expctl.training.checkpoints.identity import of_sgd
from expctl.training.options import SgdOptions
from tests.training.running import regression


def chain(**keys):
    return Chain.of(SgdOptions(learning_rate=0.1, **keys))


def test_a_chain_has_only_what_the_keys_ask_for_and_in_cntks_order():
    def names(**keys):
        return [type(each).__name__ for each in chain(**keys).transforms]

    assert names(optimizer="adam", l1=0, clip_by="norm") == ["Adam"]
    every = names(l1=1, noise_std=1, weight_decay=1, l2=1, clip_threshold=1)
    assert every == ["Clip", "L2", "WeightDecay", "Sgd", "Noise", "L1"]


def test_a_shared_key_takes_each_optimisers_own_default():
    assert chain(optimizer="adam").optimizer.epsilon == 1e-8
    assert chain(optimizer="adadelta", epsilon=None).optimizer.epsilon == 1e-6
    assert chain(optimizer="adadelta", epsilon=1e-8).optimizer.epsilon == 1e-8


@pytest.mark.parametrize(("optimizer", "same"), [("adam", True), ("adadelta", False)])
def test_a_default_that_is_written_out_is_the_same_training(optimizer, same):
    unset, written = (
        of_sgd(SgdOptions(optimizer=optimizer, **keys), stops_at_highest=False)
        for keys in ({}, {"epsilon": 1e-8})
    )
    assert (unset == written) == same


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ({"momentum": 0.5, "l2": 1}, {"momentum": "0.9*2:0.1", "l2": 0.5}, True),
        ({"optimizer": "rmsprop"}, {"optimizer": "rmsprop", "rms_max": 3}, True),
        ({}, {"momentum": 0.5}, False),
        ({"momentum": 0.5}, {"momentum": 0.5, "optimizer": "nesterov"}, False),
        ({"clip_threshold": 1}, {"clip_threshold": 1, "clip_by": "norm"}, False),
    ],
)
def test_numbers_do_not_shape_the_step(first, second, shared):
    assert (chain(**first).structure == chain(**second).structure) == shared


def test_checking_an_optimiser_loads_no_tensorflow():
    file = regression(sgd={"optimizer": "adam", "weight_decay": 0.1})
    program = f"""
import sys
from expctl.cli.main import main
assert not main(["check", {file!r}])
assert "tensorflow" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
