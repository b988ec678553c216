from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("word", "says"),
    [
        ("X.cntk", "expctl import X.cntk -o X.yaml"),
        ("configFile=lab/X.cntk", "expctl import lab/X.cntk -o X.yaml"),
        ("iris.csv", "expctl init iris.csv"),
        ("train", "write command=train"),
        ("tinny.yaml", "did you mean tiny.yaml?"),
        ("--resolve", "goes with --cfg"),
    ],
)
def test_a_wrong_start_points_to_the_right_one(cli, tiny, word, says):
    tiny()
    assert says in cli(word, status=2).err


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("chek tiny.yaml", "did you mean check?"),
        ("train tiny.yaml", "write command=train"),
        ("run tiny.yaml", "needs no subcommand"),
        ("tiny.yaml check", "a subcommand comes first"),
        ("tiny.yaml sgd.max_epochs 3", "write sgd.max_epochs=VALUE"),
        ("tiny.yaml lr=0.1", "write sgd.learning_rate"),
        ("tiny.yaml sgd.lr=0.1", "did you mean learning_rate?"),
        ("tiny.yaml network.vars.hiden=9", "did you mean hidden?"),
        ("tiny.yaml train.network.vars.hiden=9", "did you mean hidden?"),
        ("tiny.yaml -m network.vars.hiden=8,9", "did you mean hidden?"),
        ("tiny.yaml -m seed=1,2 command=write model_path=null objective=test.err", "add --run"),
        ("init .", "holds no pictures"),
        ("init tiny.ctf -o new.yaml", "does not read .ctf files"),
        (".", "if it holds pictures, begin with: expctl init ."),
        ("tiny.yaml device=gpu", "for a GPU write its index, as in device=0"),
        ("tiny.yaml device=CUDA:1", "for a GPU write its index, as in device=0"),
    ],
)
def test_a_slip_is_named(cli, tiny, line, says):
    tiny()
    assert says in cli(*line.split(), status=2).err


def test_config_dir_and_name(cli):
    Path("lab/sgd").mkdir(parents=True)
    Path("lab/config.yaml").write_text("seed: 7")
    Path("lab/other.yaml").write_text("seed: 8")
    Path("lab/sgd/own.yaml").write_text("l2: 9")
    Path("x.yaml").write_text("")
    assert cli("--config-dir", "lab", "-c", "job").out == "name: config\nseed: 7\n"
    assert cli("-cd", "lab", "-cn", "other", "-c", "job").out == "name: other\nseed: 8\n"
    for more in (["-cd", "lab"], ["hydra.searchpath=[file://lab]"]):
        assert cli("x.yaml", "sgd=own", *more, "-c", "job", "-p", "sgd.l2").out == "9\n"
