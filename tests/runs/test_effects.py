import itertools

import numpy as np
import pytest
from scipy import stats

from expctl.runs.compare.effects import effects, sentence

GRID = [dict(zip("abc", v, strict=True)) for v in itertools.product(range(3), repeat=3)]


def test_a_share_is_epsilon_squared_of_the_ranks():
    draw = np.random.default_rng(0)
    levels = np.repeat(range(3), 10)
    losses = np.round(levels + draw.normal(size=30), 1)
    (found,) = effects([{"a": int(level)} for level in levels], list(losses))
    f = stats.f_oneway(*stats.rankdata(losses).reshape(3, 10)).statistic
    assert found.share == pytest.approx(2 * (f - 1) / (2 * f + 27))
    assert (found.verdict, found.best) == ("mattered", "0")


def test_a_large_effect_hides_no_small_one():
    noise = np.random.default_rng(0).normal(size=27) / 10
    losses = [100 * v["a"] + abs(v["b"] - 1) + e for v, e in zip(GRID, noise, strict=True)]
    assert [(e.key, e.best) for e in effects(GRID, losses)] == [("a", "0"), ("b", "1"), ("c", None)]


def test_noise_is_seldom_called_an_effect():
    draw = np.random.default_rng(0)
    said = [sentence(effects(GRID, list(draw.normal(size=27)))) for _ in range(100)]
    assert sum(text.startswith("No key") for text in said) >= 90


def test_a_range_is_judged_by_bands():
    values = [{"rate": 10.0**-n} for n in range(16)]
    (found,) = effects(values, [abs(n - 5.5) for n in range(16)])
    assert found.best == "1e-07 to 0.0001"


def test_a_steady_trend_shows_in_few_trials():
    values = [{"rate": 2.0**-n, "width": n % 2} for n in range(7)]
    assert [(e.key, e.verdict) for e in effects(values, range(7))] == [
        ("rate", "mattered"),
        ("width", "within noise"),
    ]


def test_noise_over_a_range_is_seldom_called_an_effect():
    draw = np.random.default_rng(0)
    values = [{"a": float(a), "b": float(b)} for a, b in draw.random((14, 2))]
    said = [sentence(effects(values, list(draw.normal(size=14)))) for _ in range(100)]
    assert sum(text.startswith("No key") for text in said) >= 90


@pytest.mark.parametrize("seeds", [[1], [1, 2]])
def test_too_few_trials_tell_nothing(seeds):
    values = [{"a": a} for a in "xy" for _ in seeds]
    found = effects(values, range(len(values)), seeds * 2)
    assert [effect.verdict for effect in found] == ["too few trials"]


def test_equal_scores_show_no_effect():
    assert {(e.verdict, e.share) for e in effects(GRID, [1] * 27)} == {("within noise", 0)}
