"""Two launches, of 2 and of 3 real ranks, make all the runs that these tests look at."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from safetensors.numpy import load_file

import expctl
from tests.parallel import by_hand
from tests.parallel.support import run_on_ranks, write_experiments

METHODS = {
    "plain": ({}, lambda: by_hand.data_parallel(1)),
    "one_bit": ({"gradient_bits": 1}, lambda: by_hand.data_parallel(3, (1, 1, 1))),
    "schedule": (
        {"gradient_bits": "2:64:1", "zero_threshold": False},
        lambda: by_hand.data_parallel(3, (2, 64, 1), zero_threshold=False),
    ),
    "second_epoch": (
        {"gradient_bits": 8, "start_epoch": 2},
        lambda: by_hand.data_parallel(3, (64, 8, 8)),
    ),
    "late": ({"buffered_async": True}, lambda: by_hand.data_parallel(1, late=True)),
    "late_bits": (
        {"buffered_async": True, "gradient_bits": 4},
        lambda: by_hand.data_parallel(3, (4, 4, 4), late=True),
    ),
    "averaged": ({"method": "model_averaging", "block_size": 9}, lambda: by_hand.in_blocks(3, 9)),
    "filtered": (
        {"method": "block_momentum", "block_size_per_rank": 3},
        lambda: by_hand.in_blocks(3, 9, 2 / 3),
    ),
    "tuned": (
        {"method": "block_momentum", "block_size": 12, "block_momentum_time_constant": 10}
        | {"block_learning_rate": 0.5, "nesterov": False, "reset_momentum": False},
        lambda: by_hand.in_blocks(3, 12, math.exp(-1.2), 0.5, nesterov=False, reset=False),
    ),
}
RESUMED = {"second_epoch": [1], "late_bits": [2], "averaged": [1, 2], "tuned": [4]}
"""Cut short after so many checkpoints, perhaps twice. An epoch has three, the last at its end."""
AS_ONE_PROCESS = {
    "sequences": ("sequences.yaml", {}),
    "truncated": ("sequences.yaml", {"sgd.truncation_length": 2, "command": "train"}),
    "idle_rank": (
        "linear.yaml",
        {"sgd.minibatch_size": 1, "sgd.accumulate": 2, "reader.shuffle": True},
    ),
    "searched": (
        "linear.yaml",
        {
            "sgd.auto_adjust": {
                "rate": "before_epoch",
                "search_samples": 10,
                "min_learning_rate_per_sample": 0.01,
            }
        },
    ),
    "rolled_back": (
        "linear.yaml",
        {"sgd.auto_adjust.rate": "after_epoch", "sgd.learning_rate_per_sample": 3},
    ),
    "recipe": (
        "sequences.yaml",
        {"command": "train", "sgd.optimizer": "adamw", "sgd.average": 0.5, "sgd.log_every": 2}
        | {"sgd.max_steps": 9, "sgd.validate_every": 4, "sgd.minibatch_records": 2}
        | {"sgd.clip_by": "global_norm", "sgd.clip_threshold": 0.5}
        | {"sgd.learners": [{"parameters": "*.b", "criterion": "ce", "every": 2}]},
    ),
    "rank_0_alone": ("linear.yaml", {"parallel_train": False, "sgd.parallel.gradient_bits": 1}),
}
NORMED = {"network.nodes.ce": "cross_entropy_with_softmax(y, batch_norm(x) @ W + b)"}
NORMED |= {"sgd.minibatch_size": 41, "sgd.max_epochs": 1}
TRUNCATED = AS_ONE_PROCESS["truncated"][1] | {"sgd.checkpoint_every": 2, "run_dir": "moved"}


def linear(folder, method, **more):
    keys = {"run_dir": folder, "sgd.parallel": METHODS[method][0], "sgd.checkpoint_every": 3}
    return ["linear.yaml", keys | more]


@dataclass
class Runs:
    folder: Path
    endings: list[dict]

    def model(self, name):
        return load_file(self.folder / name / "model.safetensors")

    def weights(self, name):
        return np.vstack([self.model(name)["W"], self.model(name)["b"]])

    def log(self, name, rank):
        return (self.folder / name / "logs" / f"rank{rank}.log").read_text()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Made once, however many pytest workers there are."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "ranks"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            make_runs(folder)
    endings = (folder / f"runs3.json.rank{rank}" for rank in range(3))
    return Runs(folder, [json.loads(path.read_text()) for path in endings])


def make_runs(folder):
    folder.mkdir()
    write_experiments(folder)
    moving = {"moved": ["sequences.yaml", TRUNCATED]}
    moving |= {f"moved_{m}": linear(f"moved_{m}", m) for m in ("late_bits", "tuned")}
    run_on_ranks(2, folder, {name: [*run, "error", 1] for name, run in moving.items()})

    planned = {}
    for accident in ("error", "bug", "signal"):
        planned[accident] = [*linear(accident, "one_bit"), accident, 4]
    planned["diverges"] = linear("diverges", "plain", **{"sgd.learning_rate_per_sample": 1e308})
    planned["after_signal"] = linear("signal", "one_bit")
    planned |= {name: linear(name, name) for name in METHODS}
    for method, cuts in RESUMED.items():
        run = linear(f"resumed_{method}", method)
        planned |= {f"{method} cut {after}": [*run, "error", after] for after in cuts}
        planned[f"resumed_{method}"] = run
    for name, (file, keys) in AS_ONE_PROCESS.items():
        planned[name] = [file, keys | {"run_dir": name}]
    for method in ("one_bit", "filtered"):
        planned[f"normed_{method}"] = linear(f"normed_{method}", method, **NORMED)
    run_on_ranks(3, folder, planned | moving)


def alone(runs, file, keys):
    return expctl.run(runs.folder / file, keys | {"run_dir": "alone"}, quiet=True)


@pytest.mark.parametrize("method", METHODS)
def test_a_method_follows_its_formulas(runs, method):
    np.testing.assert_allclose(runs.weights(method), METHODS[method][1](), atol=1e-10)


@pytest.mark.parametrize("name", AS_ONE_PROCESS)
def test_three_ranks_equal_one_process(runs, name):
    one, three = alone(runs, *AS_ONE_PROCESS[name]), expctl.load_run(runs.folder / name)
    for node, value in load_file(one.model_path).items():
        np.testing.assert_allclose(runs.model(name)[node], value, atol=1e-9)
    assert three.scores == pytest.approx(one.scores, abs=1e-9)
    assert [e.samples for e in three["train"].epochs] == [e.samples for e in one["train"].epochs]
    assert ("rolling back" in runs.log(name, 2)) == (name == "rolled_back")


@pytest.mark.parametrize("method", RESUMED)
def test_a_resume_on_as_many_ranks_is_exact(runs, method):
    assert runs.log(f"resumed_{method}", 1).count("Continuing with epoch") == len(RESUMED[method])
    assert np.array_equal(runs.weights(f"resumed_{method}"), runs.weights(method))


def test_a_run_cut_short_on_two_ranks_ends_on_three(runs):
    assert "Continuing with epoch 1, minibatch 3" in runs.log("moved", 2)
    for node, value in load_file(alone(runs, "sequences.yaml", TRUNCATED).model_path).items():
        np.testing.assert_allclose(runs.model("moved")[node], value, atol=1e-9)
    for method in ("late_bits", "tuned"):
        assert "Continuing with epoch 1, minibatch 4" in runs.log(f"moved_{method}", 2)
        moved, stayed = runs.weights(f"moved_{method}"), runs.weights(method)
        assert np.linalg.norm(moved - stayed) < np.linalg.norm(by_hand.FIRST - stayed) / 3


@pytest.mark.parametrize("method", ["one_bit", "filtered"])
def test_batch_norm_keeps_the_mean_of_the_ranks_statistics(runs, method):
    model, shares = runs.model(f"normed_{method}"), [by_hand.X[rank::3] for rank in range(3)]
    variance = sum(len(x) * x.var(0, ddof=1) for x in shares) / len(by_hand.X)
    found = {name.rpartition(".")[2]: value for name, value in model.items()}
    np.testing.assert_allclose(found["running_mean"], by_hand.X.mean(0), atol=1e-12)
    np.testing.assert_allclose(found["running_variance"], variance, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("error", "rank 2: the disk is on fire"),
        ("bug", "rank 2: KeyError: 'oops'; logs/rank2.log has the traceback"),
        ("diverges", "is infinite in epoch 1, "),
    ],
)
def test_a_fault_on_one_rank_ends_all(runs, name, cause):
    for endings in runs.endings:
        assert cause in endings[name]["error"] and endings[name]["status"] == "failed"
    assert cause in json.loads((runs.folder / name / "results.json").read_text())["error"]
    assert not (runs.folder / name / "model.safetensors").exists()
    assert ("Traceback" in runs.log(name, 2)) == (name == "bug")


def test_a_signal_to_one_rank_stops_all_at_one_checkpoint(runs):
    for endings in runs.endings:
        assert (endings["signal"]["error"], endings["signal"]["status"]) == ("143", "interrupted")
    assert "Continuing with epoch 2, minibatch 7" in runs.log("signal", 0)
    assert np.array_equal(runs.weights("signal"), runs.weights("one_bit"))


def test_only_the_latest_two_checkpoints_keep_their_parts(runs):
    kept = {path.name for path in (runs.folder / "averaged").glob("*.checkpoints/*.safetensors")}
    assert kept == {f"{n}{part}.safetensors" for n in (8, 9) for part in ("", ".rank1", ".rank2")}


def test_one_process_quantises_only_with_parallel_train(runs, capfd):
    keys = {"sgd.parallel.gradient_bits": 1, "make_mode": False}
    for parallel, bits in ((True, 1), (None, 64)):
        run = expctl.run(runs.folder / "linear.yaml", keys | {"parallel_train": parallel})
        expected = by_hand.data_parallel(1, (bits,) * 3)
        np.testing.assert_allclose(load_file(run.model_path)["W"], expected[:4], atol=1e-10)
        assert ("sgd.parallel is ignored" in capfd.readouterr().err) == (bits == 64)
