"""Halving and confirming, over formulas in place of training and then over real trials."""

import json
import random
import time
from collections import Counter
from pathlib import Path

import pytest

from expctl.cli.named_model import named_model
from expctl.sweeps.trials import Outcome
from expctl.sweeps.turns.ladder import Ladder
from expctl.sweeps.workers.task import run_trial

HALVING = ("sweep.prune=halving", "command=train", "sgd.max_epochs=27")


def climbers(losses):
    """Who reaches which rung, worked out a whole rung at a time and with nothing to wait for."""
    found, arrivals = set(), list(range(len(losses)))
    for rung in range(len(losses[0]) - 1):
        sent = []
        for count in range(3, len(arrivals) + 1):
            third = sorted(arrivals[:count], key=lambda c: losses[c][rung])[: count // 3]
            allowed = third if len(sent) < len(third) else third[:1]
            sent += [c for c in allowed if c not in sent][:1]
        found |= {(c, rung + 1) for c in sent}
        arrivals = sent
    return found


@pytest.mark.parametrize("seed", range(10))
def test_the_same_ones_climb_in_whatever_order_scores_come(seed):
    draw = random.Random(seed)
    losses = [[draw.random() for _ in range(9)] for _ in range(draw.randrange(1, 80))]
    known = {}
    ladder = Ladder(lambda candidate, rung: known.get((candidate, rung)))
    ladder.update(len(losses))
    while not ladder.is_settled:
        candidate, rung = draw.choice(list(ladder.waiting()))
        known[candidate, rung] = losses[candidate][rung]
        ladder.update(len(losses))
    assert {job for job in known if job[1]} == climbers(losses)


def test_a_third_climb_and_the_best_does_even_if_it_comes_last():
    losses = [*random.Random(0).sample(range(1, 301), 300), 0]
    ladder = Ladder(lambda candidate, rung: None if rung else losses[candidate])
    ladder.update(len(losses))
    climbed = [losses[candidate] for candidate, _ in ladder.waiting()]
    assert len(climbed) == 101
    assert set(range(50)) <= set(climbed)


def formula(loss, *, jitter=None, begun=None):
    """Trials of 27 epochs whose score after an epoch is `loss(config, epoch)`."""

    def work(task, _tell):
        time.sleep(jitter.random() / 200 if jitter else 0)
        end = min(task.pause_at or 27, 27)
        if begun is not None:
            begun.append((task.number, end))
        curve = [loss(task.config, epoch) for epoch in range(1, end + 1)]
        rungs = [curve[epoch - 1] for epoch in (3, 9, 27) if epoch <= end]
        if end < 27:
            return Outcome("paused", curve=curve, rungs=rungs)
        return Outcome("completed", curve[-1], curve=curve, rungs=rungs)

    return work


def bowl(config, epoch):
    return abs(config["sgd"]["l2"] - 7.2) + 1 / epoch


def states(summary):
    return [(trial["values"], trial["status"], trial["error"]) for trial in summary["trials"]]


@pytest.mark.parametrize("sign", [1, -1])
def test_halving_finds_the_best_of_a_grid_with_a_third_of_its_epochs(
    cli, tiny, workers, summary, sign
):
    begun = []
    workers(formula(lambda config, epoch: sign * bowl(config, epoch), begun=begun))
    cli("-m", tiny(), *HALVING, "sgd.l2=range(27)", f"sweep.maximize={sign < 0}", "run_dir=out")
    assert summary()["ranking"][0]["values"] == {"sgd.l2": 7}
    assert sum(dict(sorted(begun)).values()) < 27 * 27 / 3
    assert {trial["status"] for trial in summary()["trials"]} == {"completed", "pruned"}


@pytest.mark.parametrize("method", ["grid", "random", "tpe"])
def test_halving_repeats_whatever_the_timing_and_after_a_crash(cli, tiny, workers, summary, method):
    swept = ["sgd.l2=interval(0.0,20)", "sweep.trials=14"] * (method != "grid")
    line = ("-m", tiny(), *HALVING, *(swept or ["sgd.l2=range(14)"]), f"sweep.method={method}")
    workers(formula(bowl))
    cli(*line, "run_dir=whole", f"sweep.workers={3 if method == 'tpe' else 1}")
    workers(formula(bowl, jitter=random.Random(1)))
    cli(*line, "run_dir=out", "sweep.workers=3")
    assert states(summary()) == states(summary("whole"))
    lines = Path("out/trials.jsonl").read_text().splitlines(keepends=True)
    for kept in (len(lines) // 3, len(lines) * 3 // 4):
        Path("out/trials.jsonl").write_text("".join(lines[:kept]))
        cli("resume", "out")
        assert states(summary()) == states(summary("whole"))


def test_tpe_learns_from_the_ladder(cli, tiny, workers, summary):
    workers(formula(bowl))
    line = ("sgd.l2=interval(0.0,100)", "sweep.method=tpe", "sweep.trials=40", "sweep.workers=1")
    cli("-m", tiny(), *HALVING, *line, "run_dir=out")
    late = sorted(trial["values"]["sgd.l2"] for trial in summary()["trials"][20:])
    assert late[10] < 25  # 50 for random draws


def test_seeds_climb_together_by_their_mean(cli, tiny, workers, summary):
    lucky = {(0, 1): 0, (0, 2): 50}
    workers(formula(lambda c, _: lucky.get((c["sgd"]["l2"], c["seed"]), c["sgd"]["l2"])))
    cli("-m", tiny(), *HALVING, "seed=1,2", "sgd.l2=range(6)", "run_dir=out")
    ends = Counter((t["values"]["sgd.l2"], t["status"]) for t in summary()["trials"])
    assert set(ends.values()) == {2}
    assert ends[0, "pruned"] == ends[1, "completed"] == 2


def test_a_failure_that_passes_costs_a_trial_nothing(cli, tiny, workers, summary):
    def failing(task, tell):
        if task.config["sgd"]["l2"] == 7 and task.pause_at != 3:
            return Outcome("failed", error="killed")
        return formula(bowl)(task, tell)

    workers(failing)
    cli("-m", tiny(), *HALVING, "sgd.l2=range(12)", "run_dir=out", status=1)
    assert summary()["ranking"][0]["values"] == {"sgd.l2": 8}
    cli("resume", "out", status=1)
    workers(formula(bowl))
    cli("resume", "out")
    assert summary()["ranking"][0]["values"] == {"sgd.l2": 7}


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["sgd.l2=0,1", "ranks=2", "sweep.prune=halving"], "trials of one rank"),
        (["sgd.l2=0,1", "sweep.prune=halving", "sweep.prune_after=2"], "trials end at 2"),
        (["sgd.l2=0,1", "sweep.prune_after=2"], "set prune to halving"),
        (["sgd.l2=0,1", "seed=1,2", "sweep.prune=halving", "sweep.method=tpe"], "the luckiest"),
        (["seed=1,2", "sweep.confirm=2"], "chooses among values"),
        (["sgd.l2=0,1", "model_path=m${sgd.l2}.safetensors", "sweep.confirm=1"], "both write"),
    ],
)
def test_refusals(cli, tiny, arguments, says):
    assert says in cli("-m", tiny(), *arguments, status=2).err


def epochs(folder):
    return json.loads(Path(folder, "results.json").read_text())["results"][0]["epochs"]


@pytest.mark.parametrize(
    ("more", "length"),
    [
        (["sgd.max_epochs=5", "sgd.momentum=0.5*2:0.9"], 5),
        (["sgd.max_steps=19", "sgd.validate_every=3", "sgd=adam"], 7),
    ],
)
def test_a_trial_that_climbed_has_the_bytes_of_an_unbroken_one(
    cli, tiny, workers, summary, more, length
):
    turns = Counter()
    workers(lambda task, tell: turns.update([task.number]) or run_trial(task, tell))
    rates = "sgd.learning_rate=0.0001,0.001,0.1,0.01"
    line = (tiny(), *more, "objective=validation.ce")
    cli("-m", *line, rates, "sweep.prune=halving", "sweep.workers=1", "run_dir=out")
    best = summary()["ranking"][0]["trials"][0]
    assert turns[best] > 1
    cli(*line, "sgd.learning_rate=0.1", "run_dir=alone")
    ours, alone = (Path(f, "model.safetensors").read_bytes() for f in (f"out/{best}", "alone"))
    assert ours == alone
    assert len(epochs(f"out/{best}")) == length
    assert "test.err" in summary()["trials"][best]["scores"]
    assert named_model("out").read_bytes() == alone
    assert ">stopped<" in Path("out/report.html").read_text()
    pruned = [t["number"] for t in summary()["trials"] if t["status"] == "pruned"]
    assert min(len(epochs(f"out/{number}")) for number in pruned) == 1


@pytest.mark.parametrize("stopping", ["null", "{patience:9}"])
def test_a_rung_scores_the_model_that_would_be_kept(cli, tiny, workers, stopping):
    workers(run_trial)
    line = ("-m", tiny(), "command=train", "sgd.max_epochs=3", f"sgd.early_stopping={stopping}")
    line += ("sgd.l2=0,0.01", "sgd.learning_rate=0.1:50", "objective=validation.ce", "run_dir=out")
    for _ in ("trained", "found completed, as after a crash"):
        cli(*line, "sweep.prune=halving", "sweep.prune_after=2")
        first, second, _third = (epoch["validation"]["ce"] for epoch in epochs("out/0"))
        assert first < second
        journal = Path("out/trials.jsonl").read_text().splitlines(keepends=True)
        rungs = [t["rungs"] for t in map(json.loads, journal) if t["number"] == 0]
        assert rungs[-1][0] == (second if stopping == "null" else first)
        Path("out/trials.jsonl").write_text(journal[0])


def test_a_paused_trial_does_not_go_on_with_other_data(cli, tiny, workers):
    workers(lambda task, tell: Outcome("interrupted") if task.number else run_trial(task, tell))
    cli("-m", tiny(), *HALVING, "sgd.l2=0,1", "sweep.workers=1", "run_dir=out", status=1)
    with Path("tiny.ctf").open("a") as file:
        file.write("|x 9 0 |labels 1 0\n")
    assert "has changed since trial 0" in cli("resume", "out", status=2).err


def flattered(begun):
    """The true loss is l2, but seed 1 makes 2 look best."""

    def work(task, _tell):
        l2, seed = task.config["sgd"]["l2"], task.config.get("seed", 1)
        begun.append((l2, seed))
        return Outcome("completed", 0 if (l2, seed) == (2, 1) else l2 + seed / 100)

    return work


def test_the_winner_is_named_by_new_seeds_alone(cli, tiny, workers, summary):
    workers(flattered(begun := []))
    line = ("-m", tiny(), "sgd.l2=1,2,3,4", "run_dir=out")
    cli(*line)
    assert "l2: 2" in Path("out/best.yaml").read_text()
    said = cli(*line, "sweep.confirm=2").out
    assert sorted(begun[4:]) == [(l2, seed) for l2 in (1, 2, 3) for seed in (2, 3)]
    assert [s["mean"] for s in summary()["ranking"]] == pytest.approx([1.025, 2.025, 3.025])
    assert summary()["ranking_before"][0]["values"] == {"sgd.l2": 2}
    assert "l2: 1" in Path("out/best.yaml").read_text()
    assert "had 0; now it has 2.025, and rank 2" in " ".join(said.split())
    cli(*line, "sweep.confirm=3")
    assert sorted(begun[10:]) == [(1, 4), (2, 4), (3, 4)]


def test_halving_leaves_three_leaders_to_confirm_even_if_asked_afterwards(
    cli, tiny, workers, summary
):
    workers(formula(bowl))
    line = ("-m", tiny(), *HALVING, "sgd.l2=range(5,10)", "run_dir=out")
    cli(*line)
    assert [row["values"]["sgd.l2"] for row in summary()["ranking"]] == [7, 8]
    cli(*line, "sweep.confirm=1")
    assert [row["values"]["sgd.l2"] for row in summary()["ranking"]] == [7, 8, 6]


def test_a_pruned_trial_is_listed_so_and_can_become_a_leader_after_clean(
    cli, tiny, workers, summary
):
    workers()
    line = ("-m", tiny(), "command=train", "sgd.max_epochs=3", "objective=validation.ce")
    line += ("sgd.learning_rate=0.001,0.01,0.1", "sweep.prune=halving")
    cli(*line, "run_dir=out")
    listed = json.loads(cli("runs", "out", "status=pruned", "--format=json").out)
    (pruned,) = (Path(row["run"]) for row in listed)
    cli("clean", "out", "-y")
    assert not (pruned / "model.checkpoints").exists()
    for folder in ("out", "whole"):
        cli(*line, "sweep.confirm=1", f"run_dir={folder}")
    ours, whole = (Path(f, pruned.name, "model.safetensors").read_bytes() for f in ("out", "whole"))
    assert ours == whole


@pytest.mark.parametrize("key", ["sweep.confirm=3", "+sweep.prune=halving"])
def test_one_run_does_not_pass_over_a_key_that_asks_for_a_sweep(cli, tiny, key):
    assert "nothing is swept" in cli(tiny(), key, status=2).err


def test_no_winner_is_named_before_it_is_confirmed(cli, tiny, workers, summary):
    work = flattered([])
    workers(lambda task, tell: Outcome("interrupted") if task.number == 7 else work(task, tell))
    cli("-m", tiny(), "sgd.l2=1,2,3", "seed=1,7", "sweep.confirm=1", "run_dir=out", status=1)
    assert "not confirmed" in summary()["note"]
    assert not Path("out/best.yaml").exists()
    assert "has not ended" in cli("predict", "out", "tiny.ctf", status=2).err
    workers(work)
    cli("resume", "out")
    assert [t["values"]["seed"] for t in summary()["trials"] if t["confirms"]] == [8, 8, 8]
    assert Path("out/best.yaml").exists()


def test_a_confirmed_search_over_folds_is_extended_as_if_it_had_not_stopped(
    cli, tiny, workers, summary
):
    workers(formula(bowl))
    line = ("-m", tiny(), *HALVING, "sgd.l2=interval(0.0,20)", "sweep.method=tpe")
    line += ("~reader.holdout.test", "reader.split.folds=2", "sweep.confirm=1", "sweep.workers=2")
    cli(*line, "sweep.trials=13", "run_dir=whole")
    cli(*line, "sweep.trials=4", "run_dir=out")
    cli(*line, "sweep.trials=13", "run_dir=out")
    whole, out = (
        [t["values"] for t in summary(folder)["trials"] if not t["confirms"]]
        for folder in ("whole", "out")
    )
    assert out == whole
    assert summary()["ranking"][0]["values"] == summary("whole")["ranking"][0]["values"]
    assert len(summary()["ranking"][0]["trials"]) == 2
