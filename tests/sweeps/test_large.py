"""A large grid starts once a sample of its trials has been checked."""

import pytest

from expctl.config.compose import Composer
from expctl.core.errors import Refusal
from expctl.sweeps import checks
from expctl.sweeps.prepare import prepare
from expctl.sweeps.trials import Outcome

NARROWING = "network.nodes.h=dense(x, hidden - ${vars.n})"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["sgd.momentum=range(0,1.001,0.001)"], "sgd.momentum: must be from 0 to below"),
        (["network.vars.hidden=shuffle(range(1000))"], "network.vars.hidden=0"),
        (["seed=range(100)", "sgd.max_epochs=1,2,3,4,5,6,x,7,8,9"], "not 'x'"),
        (["seed=range(200)", "sgd.l2=range(5)", "model_path=m${seed}.safetensors"], "both write"),
        (
            ["seed=range(40)", "vars.n=1,2,3,4,5", "network.vars.hidden=9,8,7,6,5", NARROWING],
            "with vars.n=5 network.vars.hidden=5",
        ),
    ],
)
def test_the_sample_finds_what_few_trials_get_wrong(tiny, arguments, says):
    with pytest.raises(Refusal, match=says):
        prepare(Composer(tiny()), arguments)


def test_a_large_sweep_starts_after_a_sample_and_check_takes_every_trial(cli, tiny, monkeypatch):
    planned, make_plan = [], checks.make_plan
    monkeypatch.setattr(checks, "make_plan", lambda *a: planned.append(a[0]) or make_plan(*a))
    prepare(Composer(tiny()), ["sgd.l1=range(10)", "sgd.l2=range(10)", "seed=range(10)"])
    assert len(planned) < 40
    assert {config["sgd"]["l2"] for config in planned} == set(range(10))
    planned.clear()
    cli("check", "-m", tiny(), "seed=range(40)")
    assert len(planned) == 40


def test_values_that_make_no_config_fail_their_own_trial_alone(cli, tiny, workers, summary):
    workers(lambda _task, _tell: Outcome("completed", 1.0))
    params = "{vars.a: [[1, 2], [1]], vars.b: [[1, 2], '${vars.a}'], vars.b.1: [7]}"
    file = tiny(f"vars: {{a: [0, 0], b: [0, 0]}}\nsweep: {{params: {params}}}\n")
    cli(file, "sweep.method=random", "run_dir=out", status=1)
    assert summary()["status"] == "failed"
    assert sorted(trial["status"] for trial in summary()["trials"]) == ["completed"] * 3 + [
        "failed"
    ]
