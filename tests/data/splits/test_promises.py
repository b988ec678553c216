"""Every kind of split keeps its promises, on many random sets of records."""

from itertools import combinations, product

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold, TimeSeriesSplit

from expctl.core.errors import Refusal
from expctl.core.randomness import generator
from expctl.data.splits.facts import Facts, Labels
from expctl.data.splits.options import SplitOptions
from expctl.data.splits.split import Split, divide

HOLDOUT = {"validation": 0.1, "test": 0.2}


def labels(values):
    found, codes = np.unique(values, return_inverse=True)
    return Labels(codes, lambda code: str(found[code]))


def divided(holdout, count=None, classes=None, groups=None, times=None, **keys):
    given = {"stratify": classes, "group": groups, "time": times}
    keys |= {key: "x" for key, values in given.items() if values is not None}
    count = count or next(len(values) for values in given.values() if values is not None)
    facts = Facts(
        "file",
        np.ones(count, bool),
        None if classes is None else labels(classes),
        None if groups is None else labels(groups),
        times=None if times is None else (np.asarray(times, float),) * 2,
    )
    division = divide(Split(holdout, SplitOptions(**keys)), facts)
    return {name: division.records(name) for name in division.names}


def skewed(random, count, kinds):
    return random.choice(kinds, count, p=random.dirichlet(np.full(kinds, 0.7)))


def some_holdout(random):
    names = ["test", "validation", "other"][: random.integers(1, 4)]
    return {name: round(random.uniform(0.05, 0.28), 2) for name in names}


def assert_shares(sets, classes, holdout):
    assert sorted(np.concatenate(list(sets.values()))) == list(range(len(classes)))
    sizes = np.bincount(classes)
    for name, share in (holdout | {"train": 1 - sum(holdout.values())}).items():
        counts = np.bincount(classes[sets[name]], minlength=len(sizes))
        assert np.abs(counts - sizes * share).max() < 1 + 1e-6, name


def assert_apart(sets, groups):
    for a, b in combinations(sets.values(), 2):
        assert not set(groups[a]) & set(groups[b])


def test_with_no_other_key_the_seed_shuffles_and_test_is_drawn_first():
    order, sets = generator(3, "holdout").permutation(50), divided(HOLDOUT, 50, seed=3)
    assert sets["test"].tolist() == sorted(order[:10])
    assert sets["validation"].tolist() == sorted(order[10:15])
    assert sets["train"].tolist() == sorted(order[15:])


def test_each_class_is_within_one_of_its_share_in_every_data_set():
    random = np.random.default_rng(0)
    for seed in range(300):
        classes = skewed(random, random.integers(20, 400), random.integers(2, 15))
        holdout = some_holdout(random)
        sets = divided(holdout, classes=classes, seed=seed)
        assert_shares(sets, classes, holdout)
        assert set(classes[sets["train"]]) == set(classes) or len(holdout) > 1
        assert abs(len(sets["test"]) - holdout["test"] * len(classes)) <= 1


@pytest.mark.parametrize("kinds", [("classes",), ("groups",), ("classes", "groups")])
def test_the_seed_alone_moves_test(kinds):
    random = np.random.default_rng(1)
    facts = {"classes": skewed(random, 300, 3), "groups": random.integers(0, 60, 300)}
    facts = {kind: facts[kind] for kind in kinds}
    test = divided(HOLDOUT, **facts)["test"].tolist()
    assert divided({"test": 0.2}, **facts)["test"].tolist() == test
    assert divided(HOLDOUT, seed=1, **facts)["test"].tolist() == test
    assert divided(HOLDOUT, seed=2, **facts)["test"].tolist() != test


def test_every_record_is_as_likely_to_be_held_out():
    classes = np.repeat([0, 1, 2], [4, 9, 17])
    tests = [divided({"test": 0.25}, classes=classes, seed=seed)["test"] for seed in range(400)]
    assert np.abs(np.bincount(np.concatenate(tests)) / 400 - 0.25).max() < 0.12


@pytest.mark.parametrize("stratified", [False, True])
def test_folds_hold_each_record_once_and_keep_the_shares(stratified):
    random = np.random.default_rng(2)
    for seed in range(40):
        count, folds = int(random.integers(30, 200)), int(random.integers(2, 8))
        classes = skewed(random, count, 5) if stratified else None
        runs = [
            divided({"validation": 0.15}, count, classes, folds=folds, fold=fold, seed=seed)
            for fold in range(folds)
        ]
        assert sorted(np.concatenate([sets["test"] for sets in runs])) == list(range(count))
        assert np.ptp([len(sets["test"]) for sets in runs]) <= 1
        for sets in runs:
            known = classes if stratified else np.zeros(count, int)
            assert_shares(sets, known, {"test": 1 / folds, "validation": 0.15})


def test_of_very_few_records_each_data_set_gets_one():
    sets = divided({"validation": 0.1}, 5, folds=2, fold=0)
    assert [len(records) for records in sets.values()] == [3, 1, 1]


def test_groups_stay_whole_in_data_sets_and_folds():
    random = np.random.default_rng(3)
    for seed in range(6):
        groups = np.append(skewed(random, 150, random.integers(8, 60)), np.arange(8))
        classes = skewed(random, len(groups), 3) if seed % 2 else None
        runs = [
            divided({"validation": 0.1}, None, classes, groups, folds=3, fold=fold, seed=seed)
            for fold in range(3)
        ]
        assert sorted(np.concatenate([sets["test"] for sets in runs])) == list(range(158))
        for sets in [*runs, divided(some_holdout(random), None, classes, groups, seed=seed)]:
            assert all(map(len, sets.values())) and sum(map(len, sets.values())) == 158
            assert_apart(sets, groups)


def distance(classes, records, share):
    sizes = np.bincount(classes)
    counts = np.bincount(classes[records], minlength=len(sizes))
    return ((counts - share * sizes) ** 2 / sizes).sum()


def test_few_groups_come_as_near_as_any_choice_of_them():
    random = np.random.default_rng(4)
    for seed in range(15):
        groups = np.repeat(np.arange(8), random.integers(2, 20, 8))
        classes = labels(random.random(len(groups)) < random.random(8)[groups]).codes
        choices = (np.array(c)[groups] for c in product([False, True], repeat=8) if any(c))
        best = min(distance(classes, chosen, 0.3) for chosen in choices)
        test = divided({"test": 0.3}, None, classes, groups, seed=seed)["test"]
        assert distance(classes, test, 0.3) <= best * 1.1 + 0.01


@pytest.mark.parametrize("count", [25, 400])
def test_grouped_folds_are_as_even_as_those_of_scikit_learn(count):
    random = np.random.default_rng(5)
    groups = np.repeat(np.arange(count), random.integers(1, 30, count))
    classes = np.where(
        random.random(len(groups)) < 0.7, skewed(random, count, 3)[groups], groups % 3
    )
    ours = [divided({}, None, classes, groups, folds=5, fold=fold)["test"] for fold in range(5)]
    theirs = [test for _, test in StratifiedGroupKFold(5).split(groups, classes, groups)]
    unevenness = [sum(distance(classes, test, 0.2) for test in tests) for tests in (ours, theirs)]
    assert unevenness[0] <= unevenness[1] + 0.01


def test_too_few_groups_are_refused_and_the_largest_is_named():
    with pytest.raises(Refusal, match=r"has 2 groups.*'b', has 3 of its 4"):
        divided(HOLDOUT, groups=np.array(list("abbb")))


def test_data_sets_follow_each_other_in_time_with_their_gap():
    random = np.random.default_rng(6)
    for trial in range(100):
        times, gap = random.integers(0, random.integers(40, 900), 200), int(random.integers(0, 9))
        groups = (times + random.integers(0, 8, 200)) // 6 if trial % 2 else None
        folds = {"folds": 3, "fold": trial % 3} if trial % 5 == 0 and not gap else {}
        sets = divided(HOLDOUT, None, None, groups, times, gap=gap, **folds)
        for earlier, later in (("train", "validation"), ("validation", "test")):
            end, start = times[sets[earlier]].max(), times[sets[later]].min()
            assert end < start and ((end < times) & (times < start)).sum() >= gap
        if groups is not None:
            assert_apart(sets, groups)
            continue
        for records in sets.values():
            assert np.isin(times, times[records]).sum() == len(records)
        if not folds:
            assert abs(len(sets["test"]) - 40) <= np.bincount(times).max() / 2
            assert gap or sum(map(len, sets.values())) == 200


def test_a_gap_takes_nothing_from_the_held_out_shares():
    sets = divided(HOLDOUT, times=np.arange(100), gap=3)
    found = {name: (records[0], records[-1]) for name, records in sets.items()}
    assert found == {"train": (0, 63), "validation": (67, 76), "test": (80, 99)}


@pytest.mark.parametrize(("count", "folds", "gap"), [(103, 5, 0), (60, 3, 4), (12, 11, 0)])
def test_folds_in_time_are_those_of_scikit_learn(count, folds, gap):
    times = np.random.default_rng(7).permutation(count)
    for fold, (train, test) in enumerate(TimeSeriesSplit(folds, gap=gap).split(times)):
        sets = divided({}, times=times, folds=folds, fold=fold, gap=gap)
        assert sorted(times[sets["train"]]) == train.tolist()
        assert sorted(times[sets["test"]]) == test.tolist()


def test_folds_in_time_keep_equal_times_together_and_none_is_empty():
    times = np.repeat(np.arange(6), [1, 1, 90, 2, 1, 5])
    tests = [divided({}, times=times, folds=5, fold=fold)["test"] for fold in range(5)]
    assert [set(times[test]) for test in tests] == [{1}, {2}, {3}, {4}, {5}]
    with pytest.raises(Refusal, match="only 6 different times"):
        divided({}, times=times, folds=6, fold=0)
