import signal
from pathlib import Path

import numpy as np
import pytest

from expctl.core.errors import ExpctlError
from expctl.core.files import replacing, write_file
from expctl.core.randomness import generator, keys_for
from expctl.core.signals import Interrupted, stop_signals


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else():
    write_file("new/folder/a.txt", "old")
    full = OSError(28, "No space left on device")
    message = r"cannot write new/folder/a\.txt: No space left"
    with pytest.raises(ExpctlError, match=message), replacing("new/folder/a.txt") as scratch:
        scratch.write_text("half")
        raise full
    assert {path.name: path.read_text() for path in Path("new/folder").iterdir()} == {
        "a.txt": "old"
    }


def test_draws_differ_by_seed_and_by_purpose():
    keys = [(1, "a", 11), (1, "a1", 1), (2, "a", 11), (1, "a", 11)]
    draws = [generator(*key).random() for key in keys]
    assert len(set(draws)) == 3
    assert draws[0] == draws[-1]


def test_keys_depend_on_the_position_alone_and_use_all_their_bits():
    keys = keys_for(1, "record", np.arange(4000))
    assert keys_for(1, "record", np.array([77]))[0] == keys[77]
    shares = ((keys[:, None] >> np.arange(32)) & 1).mean(0)
    assert np.abs(shares - 0.5).max() < 0.04


def test_a_signal_can_wait_but_not_a_second_ctrl_c():
    before = signal.getsignal(signal.SIGINT)
    with stop_signals(wait=True) as stop:
        signal.raise_signal(signal.SIGINT)
        assert stop.number == signal.SIGINT
        with pytest.raises(Interrupted) as interrupted:
            signal.raise_signal(signal.SIGINT)
    assert interrupted.value.exit_status == 130
    assert signal.getsignal(signal.SIGINT) == before
