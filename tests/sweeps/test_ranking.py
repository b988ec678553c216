import numpy as np
import pytest

from expctl.sweeps.ranking import noise_note, rank
from expctl.sweeps.trials import Trial, objective_value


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
    assert first.shown == "0.4 ± 0.1"


def test_maximising():
    first, _ = rank(trials(a=[1, 2], b=[3, 4]), maximize=True)
    assert (first.trials, first.mean) == ([3, 2], 3.5)


def test_a_lucky_seed_does_not_hide_failures():
    ranking = rank(trials(a=[0.1, None], b=[0.5, 0.6], c=[None, None]), maximize=False)
    assert [(s.values["k"], s.failed) for s in ranking] == [("b", 0), ("a", 1)]


def test_the_note_on_noise():
    assert "first 2" in noise_note(rank(trials(a=[1, 3], b=[2, 3], c=[9, 9.1]), False))
    assert noise_note(rank(trials(a=[1, 1.1], b=[2, 2.1]), False)) is None
    assert noise_note(rank(trials(a=[1], b=[1]), False)) is None
    assert noise_note([]) is None


def test_objectives():
    epochs = [{"metrics": {"m": m}, "validation": {"m": v}} for m, v in [(1, 5), (3, 4), (2, 6)]]
    results = [{"command": "fit", "epochs": epochs}, {"command": "score", "metrics": {"m": 7}}]
    assert objective_value(results, "validation.m", maximize=False) == 4
    assert objective_value(results, "validation.m", maximize=True) == 6
    assert objective_value(results, "fit.m", maximize=False) == 2
    assert objective_value(results, "score.m", maximize=False) == 7
    assert objective_value(results, "score.other", maximize=False) is None
