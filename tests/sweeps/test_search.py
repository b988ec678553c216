"""Searches over a formula in place of training, so that the best values are known."""

import math
import statistics
import time
from pathlib import Path

import pytest

from expctl.sweeps.trials import Outcome

SEARCH = """\
sweep:
  method: tpe
  trials: 30
  workers: 2
  params:
    sgd.learning_rate: {low: 0.0001, high: 10, log: true}
    network.vars.hidden: {low: 1, high: 9}
    sgd: [plain, nesterov]
"""


def bowl(sign=1, slow=None):
    """Lowest at a rate of 0.01. Trials whose number has the parity `slow` take longer."""

    def work(task, _tell):
        time.sleep(0.01 * (task.number % 2 == slow))
        distance = abs(math.log10(task.config["sgd"]["learning_rate"]) + 2)
        return Outcome("completed", sign * distance)

    return work


def drawn(summary):
    return [trial["values"] for trial in summary["trials"]]


@pytest.mark.parametrize("maximize", [False, True])
def test_tpe_closes_in(cli, tiny, workers, summary, maximize):
    workers(bowl(-1 if maximize else 1))
    cli(tiny(SEARCH), "run_dir=out", f"sweep.maximize={maximize}", "sweep.trials=50")
    distances = [abs(trial["objective"]) for trial in summary()["trials"]]
    assert len(distances) == 50
    assert statistics.median(distances[-25:]) < 0.7  # 1.25 for random draws
    assert abs(summary()["ranking"][0]["mean"]) == min(distances)


def test_random_draws_cover_ranges_and_choices(cli, tiny, workers, summary):
    workers(bowl())
    cli(tiny(SEARCH), "run_dir=out", "sweep.method=random")
    values = drawn(summary())
    rates = [v["sgd.learning_rate"] for v in values]
    assert 1e-4 <= min(rates) < 1e-3
    assert 1 < max(rates) <= 10
    assert {type(v["network.vars.hidden"]) for v in values} == {int}
    assert {v["sgd"] for v in values} == {"plain", "nesterov"}


def test_a_search_repeats_whatever_the_timing_and_after_resuming(cli, tiny, workers, summary):
    file = tiny(SEARCH.replace("30", "16"))
    workers(bowl(slow=0))
    cli(file, "run_dir=whole")
    cli(file, "run_dir=seeded", "sweep.seed=2")
    workers(bowl(slow=1))
    cli(file, "run_dir=out", "sweep.trials=13")
    journal = Path("out/trials.jsonl")
    journal.write_bytes(journal.read_bytes()[:-20])  # a crash, in the middle of a line
    cli("resume", "out")
    cli(file, "run_dir=out")
    assert drawn(summary()) == drawn(summary("whole")) != drawn(summary("seeded"))


@pytest.mark.parametrize("method", ["tpe", "random"])
def test_no_values_are_tried_twice(cli, tiny, workers, summary, method):
    workers(bowl())
    file = tiny(SEARCH.replace("{low: 0.0001, high: 10, log: true}", "[0.01]"))
    cli(file, "run_dir=out", f"sweep.method={method}")
    pairs = sorted((v["sgd"], v["network.vars.hidden"]) for v in drawn(summary()))
    assert pairs == [(sgd, hidden) for sgd in ("nesterov", "plain") for hidden in range(1, 10)]
