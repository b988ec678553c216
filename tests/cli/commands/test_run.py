from pathlib import Path

import pytest


def test_a_folder_with_the_users_own_config_is_not_taken_for_a_run(cli, tiny):
    mine = Path(tiny()).rename("config.yaml").read_text()
    assert "config.yaml of yours" in cli("config.yaml", "run_dir=.", status=2).err
    assert Path("config.yaml").read_text() == mine


def test_slips_in_using_a_trained_model(cli, tiny):
    cli(tiny(), "run_dir=out", "seed=7", "command=train", "sgd.max_epochs=1")
    line = ("check", "tiny.yaml", "command=test")
    assert "mean out/model.safetensors?" in cli(*line, "model_path=out", status=2).err
    assert "Warning" not in cli(*line, "model_path=out/model.safetensors", "seed=8").out


@pytest.mark.parametrize("rate", ["{learning_rate: 0,5}", "\n  learning_rate: 0,5"])
def test_a_decimal_comma_in_the_config_is_named(cli, rate):
    Path("x.yaml").write_text(f"command: train\nsgd: {rate}\n")
    assert "with no comma" in cli("x.yaml", status=2).err


def test_a_new_var_that_is_used_is_no_slip(cli, tiny):
    out = cli("check", tiny(), "network.vars.hidden2=9", "network.nodes.h=dense(x, hidden2)").out
    assert "[9]" in out
