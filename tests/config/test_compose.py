from pathlib import Path

import pytest

from expctl.config.compose import Composer, compose
from expctl.core.errors import Refusal


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")
    return path


def test_nothing_bundled_leaks_into_a_users_file_even_one_named_config():
    assert compose(write("lab/config.yaml", "seed: 3")) == {"name": "config", "seed": 3}


def test_precedence():
    write("lab/sgd/low.yaml", "{l1: low, l2: low, rho: low, beta1: low, only_low: 1}")
    write("lab/extra/high.yaml", "# @package sgd\n{rho: high, beta1: high}")
    file = write("lab/x.yaml", "defaults: [{sgd: low}]\nsgd: {l2: file, rho: file, beta1: file}")
    assert compose(file, ["sgd.beta1=typed", "extra=high"])["sgd"] == {
        "l1": "low",
        "l2": "file",
        "rho": "high",
        "beta1": "typed",
        "only_low": 1,
    }


@pytest.mark.parametrize("defaults", ["", "defaults: [{sgd: adamw}, _self_]\n"])
def test_a_chosen_group_replaces_the_default_and_wins_over_the_file(defaults):
    file = write("x.yaml", defaults + "sgd: {max_epochs: 3, learning_rate_per_sample: 9}")
    assert compose(file, ["sgd=momentum"])["sgd"] == {
        "max_epochs": 3,
        "optimizer": "sgd",
        "learning_rate": 0.1,
        "momentum": 0.9,
    }


@pytest.mark.parametrize("own_file", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_group_wins_over_a_chosen_experiment(own_file, order):
    file = write("x.yaml", "seed: 2") if own_file else None
    sgd = compose(file, ["sgd=nesterov", "experiment=tagger"][::order])["sgd"]
    assert (sgd["optimizer"], sgd["learning_rate"], sgd["max_epochs"]) == ("nesterov", 0.1, 5)


def test_several_options_of_a_group_and_leaving_one_out():
    write("part/a.yaml", "# @package _global_\nseed: 1\nvars: {a: 1}")
    write("part/b.yml", "# @package _global_\nvars: {b: 2}")
    file = write("x.yaml", "defaults: [{sgd: adam}]\nseed: 5")
    config = compose(file, ["part=[a,b]", "~sgd"])
    assert config == {"name": "x", "seed": 1, "vars": {"a": 1, "b": 2}}


def test_a_file_can_build_on_another():
    write("base.yaml", "sgd: {learning_rate: 1, momentum: 0.5}")
    file = write("x.yaml", "defaults: [base]\nsgd: {learning_rate_per_sample: 2}")
    assert compose(file)["sgd"] == {"momentum": 0.5, "learning_rate_per_sample": 2}


def test_group_files_are_yaml_1_2_and_may_begin_with_a_bom():
    write("part/a.yaml", "\ufeff# @package _global_\r\nsgd: {minibatch_size: 16:32}\r\n")
    assert compose(write("x.yaml", ""), ["part=a"])["sgd"] == {"minibatch_size": "16:32"}


def test_one_kind_of_schedule_replaces_the_other():
    file = write("x.yaml", "sgd: {learning_rate: {values: 1:2, every: 5}}")
    rate = compose(file, ["sgd.learning_rate={peak:1}", "sgd.learning_rate.warmup=2"])["sgd"]
    assert rate == {"learning_rate": {"peak": 1, "warmup": 2}}


def test_files_are_read_once():
    composer = Composer(write("x.yaml", "seed: 1"))
    composer.compose()
    write("x.yaml", "seed: 2")
    assert composer.compose(["vars.a=1"]).config["seed"] == 1


@pytest.mark.parametrize(
    ("text", "arguments", "says"),
    [
        ("", ["sgd=adma"], "sgd: has no option adma.*did you mean adam"),
        ("defaults: [{sgd: adma}]", [], "Could not find 'sgd/adma'"),
        ("defaults: {sgd: adam}", [], "must be a list"),
        ("defaults: [x]", [], "circle|more than"),
        ("defaults: [1]", [], "defaults: "),
        ("hydra: 3", [], "hydra: is not allowed"),
        ("hydra: {callbacks: {a: {_target_: os.getcwd}}}", [], "hydra.callbacks.a._target_"),
        ("hydra: {job_logging: {handlers: {a: {class: x}}}}", [], "hydra.job_logging"),
        ("hydra: {searchpath: ['pkg://this']}", [], "hydra.searchpath"),
        ("hydra: {launcher: {setup: [echo]}}", [], "hydra.launcher.setup"),
        ('hydra: {launcher: {comment: "a\\nb"}}', [], "hydra.launcher.comment"),
        ("defaults: [{override hydra/job_logging: stdout}]", [], "hydra/job_logging"),
        ("", ["hydra.job.chdir=true"], "hydra.job.chdir"),
    ],
)
def test_refusals(text, arguments, says):
    with pytest.raises(Refusal, match=says):
        compose(write("x.yaml", text), arguments)


def test_a_group_file_cannot_bring_hydra_keys_in():
    write("hydra/launcher/mine.yaml", "_target_: os.getcwd")
    with pytest.raises(Refusal, match=r"hydra\.launcher\._target_"):
        compose(write("x.yaml", "defaults: [{override hydra/launcher: mine}]"))


def test_hydras_names_for_our_keys():
    file = write(
        "x.yaml", "hydra: {run: {dir: 'o/${hydra:job.name}'}, job: {name: n, chdir: false}}"
    )
    assert compose(file) == {"name": "n", "run_dir": "o/n"}


def test_includes_are_limited():
    for n in range(30):
        write(f"f{n}.yaml", f"defaults: [f{n + 1}@a, f{n + 1}@b]")
    write("f30.yaml", "")
    with pytest.raises(Refusal, match="more than 1,000 files"):
        compose("f0.yaml")
