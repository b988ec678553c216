from expctl.config.yaml_files import parse_yaml


def test_cfg(cli, tiny, monkeypatch):
    monkeypatch.setenv("EXPCTL_TEST", "5")
    line = (tiny(), "sgd.l2=${oc.env:EXPCTL_TEST}", "--cfg", "job")
    assert parse_yaml(cli(*line).out, "")["sgd"]["l2"] == "${oc.env:EXPCTL_TEST}"
    assert cli(*line, "--resolve", "-p", "sgd.l2").out == "'5'\n"
    assert cli(*line, "-p", "network.vars").out == "# @package network.vars\nhidden: 4\n"
    launcher = ("hydra/launcher=submitit_slurm", "hydra.launcher.mem_gb=3")
    assert cli(*launcher, "-c", "hydra", "-p", "hydra.launcher.mem_gb").out == "3\n"


def test_info_shows_what_was_composed(cli):
    assert "sgd: adamw" in cli("sgd=adamw", "--info", "defaults-tree").out
