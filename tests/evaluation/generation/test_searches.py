"""The searches against every possible sequence, and the scores against sacrebleu."""

from collections import Counter
from functools import cache, partial
from itertools import groupby, product

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp

from expctl.core.errors import ExpctlError
from expctl.evaluation.generation import ctc
from expctl.evaluation.generation.options import GenerateOptions
from expctl.evaluation.generation.scores import bleu, edit_distance
from expctl.evaluation.generation.search import sampled, search, uniform

TOKENS, END, RESULTS = 3, 0, 12


@cache
def next_logs(owner, tokens):
    return log_softmax(np.random.default_rng([owner, len(tokens), *tokens]).normal(size=TOKENS))


def total(owner, tokens):
    return sum(next_logs(owner, tokens[:at])[token] for at, token in enumerate(tokens))


class Table:
    """Sequences of a model that has random scores after every prefix."""

    def __init__(self):
        self.owners, self.added = np.arange(RESULTS), np.zeros((RESULTS, 0), int)

    @property
    def logs(self):
        rows = zip(self.owners.tolist(), self.added.tolist(), strict=True)
        return np.array([next_logs(owner, tuple(tokens)) for owner, tokens in rows])

    def extend(self, parents, tokens):
        self.owners = self.owners[parents]
        self.added = np.column_stack([self.added[parents], tokens])


def searched(limits, **keys):
    draws = partial(uniform, 1, np.arange(RESULTS))
    return search(Table(), GenerateOptions(**keys), [END], np.broadcast_to(limits, RESULTS), draws)


@pytest.mark.parametrize("penalty", [0, 1, 2])
def test_a_wide_beam_finds_the_best_of_all_sequences(penalty):
    ended = [(*x, END) for n in range(5) for x in product((1, 2), repeat=n)]
    possible = [*ended, *product((1, 2), repeat=5)]
    for owner, found in enumerate(searched(5, method="beam", beam_size=99, length_penalty=penalty)):
        best = max(possible, key=lambda x: total(owner, x) / len(x) ** penalty)
        assert (found.tokens, found.is_cut) == ([t for t in best if t != END], best[-1] != END)
        assert found.log_probability == pytest.approx(total(owner, best))


def test_the_narrowest_searches_are_greedy():
    limits, expected = np.arange(RESULTS) % 6, []
    for owner, limit in enumerate(limits.tolist()):
        tokens = ()
        while len(tokens) < limit and END not in tokens:
            tokens += (int(next_logs(owner, tokens).argmax()),)
        expected.append([token for token in tokens if token != END])
    narrow = [{"top_k": 1}, {"top_p": 0.01}, {"temperature": 1e-9}]
    for keys in [
        {},
        {"method": "beam", "beam_size": 1},
        *({"method": "sample"} | k for k in narrow),
    ]:
        assert [found.tokens for found in searched(limits, **keys)] == expected


@pytest.mark.parametrize(
    ("keys", "weights"),
    [
        ({}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"top_k": 3}, [0, 4, 2, 3]),
        ({"top_p": 0.6}, [0, 4, 0, 3]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 3]),
    ],
)
def test_samples_have_the_stated_probabilities(keys, weights):
    logs = np.tile(np.log([0.1, 0.4, 0.2, 0.3]), (20_000, 1))
    tokens = sampled(logs, GenerateOptions(**keys), uniform(1, np.arange(len(logs)), 1))
    shares = np.bincount(tokens, minlength=4) / len(logs)
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.01)


@pytest.mark.parametrize(("seed", "blank"), [*product(range(4), [0, 2])])
def test_ctc_against_all_alignments(seed, blank):
    logs = log_softmax(np.random.default_rng(seed).normal(size=(5, 3)), axis=1)

    def spelled(path):
        return tuple(label for label, _ in groupby(path) if label != blank)

    paths = {path: logs[range(5), path].sum() for path in product(range(3), repeat=5)}
    totals = {
        labels: logsumexp([paths[path] for path in group])
        for labels, group in groupby(sorted(paths, key=spelled), spelled)
    }
    expected = {"greedy": spelled(max(paths, key=paths.get)), "beam": max(totals, key=totals.get)}
    for method, labels in expected.items():
        found = ctc.decode(logs, blank, GenerateOptions(method=method, beam_size=99), np.zeros(5))
        assert tuple(found.tokens) == labels
        assert found.log_probability == pytest.approx(totals[labels])
    kept = Counter(map(tuple, ctc._prefix_beam(logs, blank, 99)))
    assert kept.keys() >= totals.keys()
    assert max(kept.values()) == 1


def test_scores_that_are_no_numbers_choose_nothing():
    with pytest.raises(ExpctlError, match="not numbers"):
        ctc.decode(np.full((2, 3), np.nan), 0, GenerateOptions(), np.zeros(2))


SENTENCE = st.lists(st.integers(0, 3), max_size=9)


@given(st.lists(st.tuples(SENTENCE, SENTENCE), min_size=1, max_size=4))
def test_bleu_is_sacrebleus(pairs):
    produced, true = zip(*pairs, strict=True)
    texts = [[" ".join(map(str, tokens)) for tokens in side] for side in (produced, true)]
    expected = sacrebleu.corpus_bleu(texts[0], texts[1:], tokenize="none").score
    assert bleu(produced, true) == pytest.approx(expected)


@given(SENTENCE, SENTENCE)
def test_edit_distance_is_levenshteins(a, b):
    @cache
    def edits(i, j):
        if not i or not j:
            return i + j
        changed = edits(i - 1, j - 1) + (a[i - 1] != b[j - 1])
        return min(edits(i - 1, j) + 1, edits(i, j - 1) + 1, changed)

    assert edit_distance(a, b) == edits(len(a), len(b))
