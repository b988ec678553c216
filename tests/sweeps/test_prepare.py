from pathlib import Path

import pytest

from expctl.config.compose import Composer
from expctl.core.errors import Refusal
from expctl.sweeps.prepare import prepare
from expctl.sweeps.run import make_workers
from expctl.sweeps.space import grid
from tests.backends import mock_cuda


def sweep_of(file, *arguments):
    return prepare(Composer(file), arguments)[0]


@pytest.mark.parametrize(
    ("argument", "choices"),
    [
        ("seed=3,1", [3, 1]),
        ("seed=3,1,3", [3, 1]),
        ("seed=choice(3,1)", [3, 1]),
        ("seed=range(1,8,3)", [1, 4, 7]),
        ("seed=sort(3,1,2)", [1, 2, 3]),
        ("seed=sort(range(3),reverse=true)", [2, 1, 0]),
        ("seed=int(choice(1.5,2.5))", [1, 2]),
        ("sgd.l2=range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("sgd.minibatch_size=4:8,[2,4]", ["4:8", [2, 4]]),
        ("network.nodes.h=dense(x, 5),relu(dense(x, 3))", ["dense(x, 5)", "relu(dense(x, 3))"]),
        ("vars.path=é 1,'a,b'", ["é 1", "a,b"]),
        ("vars.rate=1e-3,0.010,0.001,'1'", [0.001, 0.01, "1"]),
        ("vars.bias=true,false", [True, False]),
        ("sgd=glob(ada*,exclude=adad*)", ["adagrad", "adam", "adamw"]),
    ],
)
def test_hydras_grammar(tiny, argument, choices):
    (axis,) = sweep_of(tiny(), argument).axes
    assert list(axis.choices) == choices


@pytest.mark.parametrize("choices", ["1.10,1.1", "choice(1.10,1.1)"])
@pytest.mark.parametrize("files", ["d${vars.v}", "a,b${vars.v}"])
def test_a_swept_var_that_serves_as_text_is_as_typed(tiny, choices, files):
    sweep = sweep_of(tiny(), f"vars.v={choices}", f"done_file={files}")
    assert sweep.axes[0].choices == ("1.10", 1.1)


def test_a_shuffle_is_seeded(tiny):
    first, again, other = (
        sweep_of(tiny(), "seed=shuffle(range(6))", f"sweep.seed={seed}").axes[0].choices
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert sorted(first) == sorted(other) == list(range(6))


def test_values_reach_interpolations_groups_and_alternatives(tiny):
    file = tiny("vars: {n: 1}\nseed: ${vars.n}\n")
    sweep = sweep_of(file, "sgd=adam,plain", "vars.n=4,5", "sgd.learning_rate_per_sample=choice(2)")
    configs = [sweep.config(values, Path()) for values in grid(sweep.axes)]
    assert [(c["sgd"]["optimizer"], c["seed"]) for c in configs] == [
        ("adam", 4),
        ("adam", 5),
        ("sgd", 4),
        ("sgd", 5),
    ]
    assert not any("learning_rate" in config["sgd"] for config in configs)


def test_a_declared_sweep_can_be_pinned_and_extended(tiny):
    file = tiny("sweep:\n  params:\n    seed: range(2)\n    sgd: {l1: [1, 2], l2: '3,4'}\n")
    sweep = sweep_of(file, "sgd.l1=0", "sweep.params.sgd.noise_std=5,6", "seed=7,8")
    axes = {axis.key: axis.choices for axis in sweep.axes}
    assert axes == {"seed": (7, 8), "sgd.l2": (3, 4), "sgd.noise_std": (5, 6)}


def test_hydras_own_declaration(cli, tiny):
    file = tiny("hydra: {mode: MULTIRUN, sweeper: {params: {seed: '1,2,3'}}}")
    assert "a sweep of 3 trials" in cli("check", file).out
    assert "trial" not in cli("check", file, "--run").out


def test_the_default_objective_is_never_the_test_set(tiny):
    assert sweep_of(tiny(), "seed=1,2").objective == "validation.err"
    with pytest.raises(Refusal, match="objective: with no validation data"):
        sweep_of(tiny(), "seed=1,2", "~reader.holdout.validation")


HITS = (
    "network.nodes.hits=1 - err",
    "network.nodes.top=reduce_max(z)",
    "network.metrics=[hits,top]",
)


@pytest.mark.parametrize(
    ("arguments", "maximize"),
    [
        ([], True),
        (["sweep.maximize=false"], False),
        (["objective=test.hits"], True),
        (["objective=validation.ce"], False),
        (["objective=validation.top", "sweep.maximize=true"], True),
        (["objective=validation.top", "network.minimize=top"], False),
        (["objective=test.top", "train.sgd.early_stopping={metric:top,maximize:true}"], True),
    ],
)
def test_the_objective_has_its_nodes_direction(tiny, arguments, maximize):
    assert sweep_of(tiny(), "seed=1,2", *HITS, *arguments).maximize is maximize


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["seed=1,2", "sgd.max_epochs=1,2,x"], "sgd.max_epochs: must be a whole number, not 'x'"),
        (["network.vars.hidden=2,0"], r"network\.nodes\.h: .*\(with network\.vars\.hidden=0\)"),
        (["seed=1,2", "model_path=m.safetensors"], "two trials would both write m.safetensors"),
        (["seed=1,2", "stderr=log"], "stderr: two trials"),
        (["seed=range(1000000000000)"], "the limit is 10,000"),
        (["seed=range(200)", "sgd.l2=range(200)"], "40,000 combinations"),
        (["seed=range(1,5,0)"], "a step other than 0"),
        (["seed=range(0)"], "no values"),
        (["sgd.l2=interval(0,1)"], "a range needs a search"),
        (["sgd.l2=tag(log,interval(0,1))", "sweep.method=tpe"], "must begin above 0"),
        (
            ["sgd.momentum=interval(0,1)", "sweep.method=tpe"],
            "sgd.momentum: must be from 0 to below",
        ),
        (["sweep.method=tpe"], "at least one key"),
        (["seed=1,2", "sweep.trials=5"], "set method"),
        (["seed=1,2", "sweep.worker=5"], "did you mean workers"),
        (["run_dir=a,b"], "cannot be swept"),
        (["sweep.params={hydra.launcher.setup:[a]}"], "cannot be swept"),
        (["seed=1,2", "objective=cv.err"], "objective: there is no cv.err"),
        (["seed=1,2", "sweep.prune=true", "~reader.holdout.validation"], "needs a validation set"),
        (["seed=1,2", *HITS, "objective=validation.top"], r"add network\.maximize=\[top\]"),
        (["network.nodes.m=err,-err", "network.metrics=[m]"], "better in some trials"),
        (["network.metrics=[err],[ce]"], "validation.err for some trials"),
        (["seed=1,2", "ranks=2", "sweep.prune=true"], "trials of one rank"),
        (["seed=1,2", "hydra/launcher=submitit_local", "hydra.launcher.memory=1"], "memory"),
    ],
)
def test_refusals(tiny, arguments, says):
    with pytest.raises(Refusal, match=says):
        sweep_of(tiny(), *arguments)
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("gpus", "arguments", "workers", "threads"),
    [
        ("", [], 4, 2),
        ("", ["cpu_threads=4"], 2, 4),
        ("", ["sweep.workers=1"], 1, 8),
        ("", ["ranks=4"], 2, 1),
        ("3,5", [], 2, 4),
        ("3,5", ["device=cpu"], 4, 2),
        ("3,5", ["device=1"], 1, 8),
    ],
)
def test_four_trials_share_eight_cores_or_the_gpus(
    tiny, monkeypatch, gpus, arguments, workers, threads
):
    mock_cuda.usable(monkeypatch, gpus)
    monkeypatch.setattr("expctl.sweeps.workers.placement.usable_cores", lambda: set(range(8)))
    sweep = sweep_of(tiny(), "seed=range(4)", *arguments)
    assert (sweep.workers, sweep.trial_config({"seed": 0}, Path())["cpu_threads"]) == (
        workers,
        threads,
    )


def test_a_launcher_from_a_group_file_of_the_users(tiny):
    Path("hydra/launcher").mkdir(parents=True)
    Path("hydra/launcher/lab.yaml").write_text("defaults: [submitit_slurm]\narray_parallelism: 3")
    sweep = sweep_of(tiny(), "seed=range(5)", "hydra/launcher=lab")
    assert (sweep.launcher.plugin, sweep.workers) == ("submitit_slurm", 3)


def test_each_worker_gets_its_own_gpu(tiny, monkeypatch):
    mock_cuda.usable(monkeypatch, "3,5")
    workers = make_workers(sweep_of(tiny(), "seed=range(4)"), Path("out"))
    assert [worker.gpu for worker in workers] == ["3", "5"]
