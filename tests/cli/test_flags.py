import json
import logging
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from expctl.config.bundled import BUNDLED
from expctl.config.yaml_files import parse_yaml


def test_a_refusal_is_one_table_and_leaves_nothing(cli, tiny):
    outcome = cli(tiny(), "sgd.maxEpochs=1", "network.nodes.z=h @ x", "stderr=log", status=2)
    title, first, second = outcome.err.splitlines()
    assert title == "tiny.yaml has 2 problems"
    assert first == "  sgd.maxEpochs    CNTK's spelling; write sgd.max_epochs"
    assert second.startswith("  network.nodes.z  h @ x")
    assert sorted(path.name for path in Path().iterdir()) == ["tiny.ctf", "tiny.yaml"]


def test_quick_commands_never_load_tensorflow(tiny):
    script = f"""
import sys
from expctl.cli.main import main
lines = [["--help"], ["check"], ["schema"], ["{tiny()}", "sgd.l3=1"], ["-m", "seed=1,x"], ["init"]]
assert [main(line) for line in lines] == [0, 0, 0, 2, 2, 0]
assert "tensorflow" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_module_is_the_command():
    done = subprocess.run([sys.executable, "-m", "expctl", "chekc"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "did you mean check?" in done.stderr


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


def test_a_folder_with_the_users_own_config_is_not_taken_for_a_run(cli, tiny):
    mine = Path(tiny()).rename("config.yaml").read_text()
    assert "config.yaml of yours" in cli("config.yaml", "run_dir=.", status=2).err
    assert Path("config.yaml").read_text() == mine


def test_slips_in_using_a_trained_model(cli, tiny):
    cli(tiny(), "run_dir=out", "seed=7", "command=train", "sgd.max_epochs=1")
    line = ("check", "tiny.yaml", "command=test")
    assert "mean out/model.safetensors?" in cli(*line, "model_path=out", status=2).err
    line += ("model_path=out/model.safetensors",)
    assert "was made with seed=7" in cli(*line, "seed=8").out
    assert "Warning" not in cli(*line, "seed=7").out


@pytest.mark.parametrize("rate", ["{learning_rate: 0,5}", "\n  learning_rate: 0,5"])
def test_a_decimal_comma_in_the_config_is_named(cli, rate):
    Path("x.yaml").write_text(f"command: train\nsgd: {rate}\n")
    assert "with no comma" in cli("x.yaml", status=2).err


def test_a_new_var_that_is_used_is_no_slip(cli, tiny):
    out = cli("check", tiny(), "network.vars.hidden2=9", "network.nodes.h=dense(x, hidden2)").out
    assert "[9]" in out


def test_a_warning_about_the_data_is_shown_once_for_all_trials(cli, monkeypatch):
    monkeypatch.setattr(logging.getLogger("expctl"), "propagate", False)  # past pytest's handlers
    rows = "".join(f"{'' if n == 3 else n * n % 17},{n % 2}\n" for n in range(30))
    Path("gap.csv").write_text(f"x,y\n{rows}")
    cli("init", "gap.csv")
    (warning,) = cli("check", "gap.yaml", "-m", "sgd.l2=0,0.1,0.2").err.splitlines()
    assert warning.startswith("WARNING: ")
    assert "line 5" in warning


def test_cfg(cli, tiny, monkeypatch):
    monkeypatch.setenv("EXPCTL_TEST", "5")
    line = (tiny(), "sgd.l2=${oc.env:EXPCTL_TEST}", "--cfg", "job")
    assert parse_yaml(cli(*line).out, "")["sgd"]["l2"] == "${oc.env:EXPCTL_TEST}"
    assert cli(*line, "--resolve", "-p", "sgd.l2").out == "'5'\n"
    assert cli(*line, "-p", "network.vars").out == "# @package network.vars\nhidden: 4\n"
    launcher = ("hydra/launcher=submitit_slurm", "hydra.launcher.mem_gb=3")
    assert cli(*launcher, "-c", "hydra", "-p", "hydra.launcher.mem_gb").out == "3\n"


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


def test_info_shows_what_was_composed(cli):
    assert "sgd: adamw" in cli("sgd=adamw", "--info", "defaults-tree").out


def test_weights_that_do_not_fit_in_memory_end_the_run_with_a_message(cli, tiny, monkeypatch):
    monkeypatch.setattr("expctl.graph.initializers.Initializer.make", lambda *_: bytearray(2**62))
    outcome = cli(tiny(), "command=dump_nodes", "model_path=null", status=1)
    assert "expctl: there is not enough memory." in outcome.err


def test_help(cli):
    text = cli("--help").out
    assert all(
        word in text for word in ("--multirun", "rerun", "fashion_mlp", "adamw", "dump_nodes")
    )
    assert "sgd.early_stopping.patience  (integer; default 3)" in cli("--help", "sgd").out
    assert "write.format.type  (real, category, sparse" in cli("-h", "write").out
    assert cli("--help", "lstm").out.startswith("lstm(x, dim, reverse=false")
    assert "did you mean lstm?" in cli("--help", "lstn", status=2).err
    assert "submitit_slurm" in cli("--hydra-help").out


def test_the_schema_judges_files_as_expctl_does(cli, tiny):
    schema = json.loads(cli("schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)

    def faults(path):
        return [e.message for e in validator.iter_errors(parse_yaml(Path(path).read_text(), ""))]

    for path in [*BUNDLED.glob("experiment/*.yaml"), *BUNDLED.glob("action/*.yaml")]:
        assert faults(path) == [], path
    assert faults(tiny("seed: ${vars.s}\nx: {action: train:test, eval_nodes: err}\nwrite:\n")) == []
    for wrong in (
        "precision: half",
        "x: {data: a}",
        "test: {eval_node: a}",
        "train: {sgd: {l3: 1}}",
    ):
        assert faults(tiny(wrong)), wrong
