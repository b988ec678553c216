"""Byte-pair encoding over characters, as in Sennrich, Haddow and Birch (2016)."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

_SIGNS = r"!-/:-@\[-`{-~"
PIECE = re.compile(
    rf" ?[^\s\d{_SIGNS}]{{1,32}}| ?\d{{1,32}}| ?[{_SIGNS}]{{1,32}}|\s{{1,32}}(?!\S)|\s"
)
"""Letters, digits or signs with the space before them, or white space. A text is all pieces."""

Pair = tuple[int, int]


def learn(
    pieces: Mapping[str, int], tokens: Sequence[str], size: int, min_count: int
) -> tuple[list[str], list[tuple[int, int, int]]]:
    """Extend a vocabulary of characters, whose first token stands for all others, up to `size`.

    Each merge joins the pair that is most frequent in the counted pieces; of equals, the pair of
    the earliest tokens. Returns the vocabulary, and each merge's two tokens and their result.
    """
    numbers = {token: number for number, token in enumerate(tokens)}
    words = [[numbers.get(character, 0) for character in piece] for piece in pieces]
    weights, counts = list(pieces.values()), Counter[Pair]()
    holders: defaultdict[Pair, set[int]] = defaultdict(set)
    for at, word in enumerate(words):
        for pair in pairwise(word):
            counts[pair] += weights[at]
            holders[pair].add(at)
    queue = [(-count, pair) for pair, count in counts.items()]
    heapq.heapify(queue)
    vocabulary, merges = list(tokens), []
    while queue and len(vocabulary) < size:
        queued, best = heapq.heappop(queue)
        if -queued != counts[best] or -queued < min_count or 0 in best:
            continue
        text = vocabulary[best[0]] + vocabulary[best[1]]
        if (joined := numbers.setdefault(text, len(vocabulary))) == len(vocabulary):
            vocabulary.append(text)
        merges.append((*best, joined))
        changes = Counter[Pair]()
        for at in holders.pop(best):
            for pair in pairwise(words[at]):
                changes[pair] -= weights[at]
            words[at] = _merged(words[at], best, joined)
            for pair in pairwise(words[at]):
                changes[pair] += weights[at]
                holders[pair].add(at)
        counts.update(changes)
        for pair, change in changes.items():
            if change and counts[pair]:
                heapq.heappush(queue, (-counts[pair], pair))
    return vocabulary, merges


def apply(word: list[int], rules: Mapping[Pair, tuple[int, int]]) -> list[int]:
    """Make the merges in the order of learning. `rules` gives a pair's rank and its result."""
    while possible := [pair for pair in pairwise(word) if pair in rules]:
        first = min(possible, key=rules.__getitem__)
        word = _merged(word, first, rules[first][1])
    return word


def _merged(word: list[int], pair: Pair, joined: int) -> list[int]:
    result, at = [], 0
    while at < len(word):
        found = word[at] == pair[0] and word[at + 1 : at + 2] == [pair[1]]
        result.append(joined if found else word[at])
        at += 1 + found
    return result
