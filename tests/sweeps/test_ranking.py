from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from expctl.sweeps.results.findings import Findings
from expctl.sweeps.results.ranking import rank
from expctl.sweeps.results.summary import write_summary
from expctl.sweeps.results.view import SweepView
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial, scored


def trials(**scores):
    cases = [(k, seed, v) for k, values in scores.items() for seed, v in enumerate(values)]
    return [
        Trial(number, {"k": k, "seed": seed}, "failed" if v is None else "completed", v)
        for number, (k, seed, v) in enumerate(cases)
    ]


def test_seeds_are_taken_together():
    first, second = rank(trials(a=[0.1, 0.9, 0.8], b=[0.5, 0.3, 0.4]), maximize=False)
    assert (first.values, first.trials, second.values) == ({"k": "b"}, [4, 5, 3], {"k": "a"})
    assert second.mean == pytest.approx(np.mean([0.1, 0.9, 0.8]))
    assert second.deviation == pytest.approx(np.std([0.1, 0.9, 0.8], ddof=1))


def test_maximising():
    first, _ = rank(trials(a=[1, 2], b=[3, 4]), maximize=True)
    assert (first.trials, first.mean) == ([3, 2], 3.5)


def test_a_lucky_seed_does_not_hide_failures():
    ranking = rank(trials(a=[0.1, None], b=[0.5, 0.6], c=[None, None]), maximize=False)
    assert [(s.values["k"], s.failed) for s in ranking] == [("b", 0), ("a", 1)]


def findings(some, objective="test.err"):
    for trial in some:
        trial.scores = {"test.err": trial.objective, "test.other": 10 * trial.objective}
        trial.objective = objective and trial.objective
    places = dict.fromkeys(("name", "config_dir", "working_dir", "run_dir"), "")
    return Findings(
        Path(), Sweep(**places, options={}, axes=(), drafts=(), objective=objective), some
    )


def test_leaders_are_judged_by_paired_seeds():
    # b follows a closely, though the seeds are far apart; c is further, but not steadily.
    found = findings(trials(a=[1, 5, 9], b=[1.2, 5.21, 9.19], c=[9, 8, 1]))
    assert found.note.startswith(
        "Rank 2 is worse than the first in test.err, beyond noise. Rank 3 is within noise"
    )
    grid = found.table.grid()
    assert grid.header == ["k", "n", "test.err", "Δ", "test.other"]
    assert grid.rows[1] == ("b", "3", "5.2 ± 4.0", "+0.200 [+0.175, +0.225]", "52 ± 40")
    assert "cannot tell" in findings(trials(a=[1], b=[2])).note
    assert findings([]).note is None


def test_trials_with_other_held_out_records_are_not_paired():
    some = trials(a=[1, 1.1], b=[2, 2.1])
    for trial in some:
        trial.values["reader.holdout.test"] = {"a": 0.1, "b": 0.3}[trial.values["k"]]
    assert "Rank 2 is scored on other records" in findings(some).note


def test_one_experiment_shows_every_score_and_no_best_fold(capsys):
    scores = [{"train.ce": 1 + n, "test.ce": 2 + 2 * n} for n in range(3)]
    folds = [
        Trial(n, {"reader.split.fold": n}, "completed", n, scores=s) for n, s in enumerate(scores)
    ]
    found = replace(findings([], "test.ce"), trials=folds)
    write_summary(found, "completed")
    SweepView(found.sweep, folds).conclude(found)
    out = capsys.readouterr().out
    assert "train.ce  2.0 ± 1.0" in out and "test.ce   4.0 ± 2.0" in out and "best" not in out
    assert "over 3 folds" in Path("summary.md").read_text() and not Path("best.yaml").exists()


def test_seeds_have_a_table_without_an_objective():
    assert findings(trials(a=[1, 3]), None).table.grid().rows == [
        ("a", "2", "2.0 ± 1.4", "20 ± 14")
    ]


def test_no_mean_of_the_seeds_that_are_left_comes_first():
    some = trials(a=[0.1, None], b=[0.5, 0.6], c=[0.2])
    some[1].status = "pruned"
    ranking = rank(some, maximize=False, seeds=2)
    assert [(s.values["k"], s.unfinished) for s in ranking] == [("b", 0), ("c", 1)]


def test_splits_and_folds_count_like_seeds():
    values = [{"reader.split.fold": n % 2, "reader.split.seed": n // 2} for n in range(4)]
    (only,) = rank([Trial(n, v, "completed", n) for n, v in enumerate(values)], False)
    assert (only.values, only.mean) == ({}, 1.5)


def test_objectives_are_of_models_that_exist():
    rows = [(1, 1, 5), (2, 3, 4), (3, 2, 6)]
    epochs = [{"epoch": n, "metrics": {"m": m}, "validation": {"m": v}} for n, m, v in rows]
    fit, score = {"command": "fit", "epochs": epochs}, {"command": "score", "metrics": {"m": 7}}

    def value(objective, *results, maximize=False):
        return scored(results, objective, maximize).objective

    assert (value("validation.m", fit, score), value("fit.m", fit, score)) == (6, 2)
    restored = fit | {"command": "first", "final_epoch": 1}
    assert (value("validation.m", restored), value("first.m", restored)) == (5, 1)
    assert value("validation.m", restored, fit) == 6
    diverged = {"command": "fit", "epochs": [{"epoch": 1, "validation": {"m": None}}]}
    assert value("validation.m", restored, diverged) is None
    cv = {"command": "cv", "models": epochs, "best": {}}
    assert (value("cv.m", cv), value("cv.m", cv, maximize=True)) == (1, 3)
    assert (value("score.m", fit, score), value("score.other", fit, score)) == (7, None)
