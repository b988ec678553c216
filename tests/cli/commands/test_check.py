from pathlib import Path

import numpy as np
import pytest

from expctl.actions.context import networks
from expctl.config.compose import Composer
from tests.data.samples import cbf_bytes


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_the_plan(cli, tiny):
    out = cli("check", tiny(), "network.vars.hidden=500").out
    assert out.startswith("tiny: 2 commands, 2 epochs in all")
    assert "Network of train, test: 2,502 parameters" in out  # 2·500 + 500 + 500·2 + 2
    assert ["h", "[500]", "1,500"] in rows(out)
    assert ["z", "[2]", "output", "1,002"] in rows(out)
    assert ["test", "25%", "held", "out", "of", "train", "16"] in rows(out)
    assert not Path("outputs").exists()


def test_buckets_without_sequences_get_a_warning(cli, tiny):
    assert "Warning: reader.bucket" in cli("check", tiny(), "reader.bucket=true").out
    assert "Warning" not in cli("check", "experiment=tagger", "reader.bucket=true").out


@pytest.mark.parametrize("name", ["new.ctf", "new.cbf", "new.npz", "new.csv"])
def test_a_stream_that_a_later_commands_file_lacks_is_refused(cli, tiny, name):
    Path("new.ctf").write_text("|x 1 2 |k 0 1\n")
    Path("new.cbf").write_bytes(cbf_bytes([[([[1, 2]], [{1: 1.0}])]]))
    Path("new.csv").write_text("x,k\n1,2\n3,4\n")
    np.savez("new.npz", x=[[1, 2]], k=[[0, 1]])
    words = ["check", tiny(), "reader.holdout.test=null", f"reader.files.test={name}"]
    err = cli(*words, status=2).err
    assert f"reader.streams.labels  {name} has no " in err and "are: x, k" in err
    cli(*words, "command=train:write")  # which needs no labels


def test_a_wrong_alias_is_refused(cli, tiny):
    err = cli("check", tiny(), "reader.streams.labels.alias=label", status=2).err
    assert "tiny.ctf has no stream 'label'" in err and "did you mean labels?" in err


def test_init_from_builds_the_network_no_more_often(cli, tiny, monkeypatch):
    built, build = [], networks.build_graph
    monkeypatch.setattr(networks, "build_graph", lambda *given: built.append(1) or build(*given))
    more = "more: {action: train, init_from: out/model.safetensors, model_path: out/more}"
    cli("check", tiny(more), "run_dir=out", "command=train:more")
    assert len(built) == 2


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
