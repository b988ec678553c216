"""How close produced sequences of tokens are to the true ones."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from expctl.metrics.base import Direction

Tokens = Sequence[int]

DIRECTIONS: dict[str, Direction] = {
    "sequence_error": "lower",
    "token_error": "lower",
    "bleu": "higher",
}
_ORDERS = range(1, 5)


def sequence_scores(produced: Sequence[Tokens], true: Sequence[Tokens]) -> dict[str, float]:
    """The share that differ, all edits over all true tokens, and BLEU."""
    edits = [edit_distance(a, b) for a, b in zip(produced, true, strict=True)]
    tokens = sum(map(len, true))
    return {
        "sequence_error": sum(map(bool, edits)) / len(edits),
        "token_error": sum(edits) / tokens if tokens else math.nan,
        "bleu": bleu(produced, true),
    }


def edit_distance(a: Tokens, b: Tokens) -> int:
    """The fewest insertions, deletions and substitutions that turn a into b."""
    if list(a) == list(b):
        return 0
    others, places = np.array(b), np.arange(len(b) + 1)
    row = places
    for count, token in enumerate(a, 1):
        row = np.append(count, np.minimum(row[1:] + 1, row[:-1] + (others != token)))
        row = np.minimum.accumulate(row - places) + places
    return int(row[-1])


def bleu(produced: Sequence[Tokens], true: Sequence[Tokens]) -> float:
    """Corpus BLEU from 0 to 100, with one reference and the smoothing of NIST's mteval."""
    matched, counted = Counter[int](), Counter[int]()
    for own, other in zip(produced, true, strict=True):
        for order in _ORDERS:
            grams = _grams(own, order)
            matched[order] += (grams & _grams(other, order)).total()
            counted[order] += grams.total()
    if not matched[1] or not counted[_ORDERS[-1]]:
        return 0.0
    logs, stand_in = 0.0, 1.0
    for order in _ORDERS:
        stand_in /= 1 if matched[order] else 2
        logs += math.log((matched[order] or stand_in) / counted[order])
    brevity = min(1 - sum(map(len, true)) / counted[1], 0)
    return 100 * math.exp(brevity + logs / len(_ORDERS))


def _grams(tokens: Tokens, order: int) -> Counter[tuple[int, ...]]:
    return Counter(zip(*(tokens[start:] for start in range(order)), strict=False))
