from pathlib import Path

import pytest

from expctl.config.compose import Composer


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_the_plan(cli, tiny):
    out = cli("check", tiny(), "network.vars.hidden=500").out
    assert out.startswith("tiny: 2 commands, 2 epochs in all")
    assert "Network of train, test: 2,502 parameters" in out  # 2·500 + 500 + 500·2 + 2
    assert ["h", "[500]", "1,500"] in rows(out)
    assert ["z", "[2]", "output", "1,002"] in rows(out)
    assert ["test", "25%", "held", "out", "of", "train"] in rows(out)
    assert not Path("outputs").exists()


def test_buckets_without_sequences_get_a_warning(cli, tiny):
    assert "Warning: reader.bucket" in cli("check", tiny(), "reader.bucket=true").out
    assert "Warning" not in cli("check", "experiment=tagger", "reader.bucket=true").out


def test_a_sweep(cli, tiny):
    out = cli("check", tiny(), "-m", "seed=range(3)", "sgd=adam,plain").out
    assert "a sweep of 6 trials" in out
    assert "sgd: adam, plain" in out


def bundled(group):
    return [f"{group}={option}" for option in Composer(None).options(group)]


@pytest.mark.parametrize("choice", bundled("experiment") + bundled("sgd") + bundled("network"))
def test_every_bundled_option_is_sound(cli, choice):
    if "fashion" in choice and not Path("/usr/share/datasets/fashion-mnist").exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    base = ["experiment=digit_rows"] if choice == "network=lstm" else []
    out = cli("check", *base, choice).out
    assert out.endswith("No problems found.\n")
    assert "Warning" not in out
