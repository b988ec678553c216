"""The labels that the frames of a CTC model spell."""

from collections import defaultdict
from itertools import groupby

import numpy as np

from expctl.core.streams import Array
from expctl.evaluation.generation.options import GenerateOptions
from expctl.evaluation.generation.search import Found, likeliest, require_numbers, sampled

_NEVER = -np.inf


def decode(logs: Array, blank: int, options: GenerateOptions, draws: Array) -> Found:
    """`logs` are [frames, classes], and `draws` a number between 0 and 1 for each frame."""
    require_numbers(logs)
    if options.method != "beam":
        path = sampled(logs, options, draws) if options.method == "sample" else logs.argmax(axis=1)
        candidates = [[label for label, _ in groupby(path.tolist()) if label != blank]]
    else:
        candidates = _prefix_beam(logs, blank, options.beam_size)
    found = [Found(labels, log_probability(logs, labels, blank)) for labels in candidates]
    penalty = options.length_penalty
    return max(found, key=lambda each: each.log_probability / (len(each.tokens) + 1) ** penalty)


def log_probability(logs: Array, labels: list[int], blank: int) -> float:
    """The sum over all alignments, by Graves's forward algorithm."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    skips = np.where(states != np.append([blank, blank], states)[:-2], 0, _NEVER)
    alpha = np.full(len(states) + 2, _NEVER)
    alpha[2] = 0
    for frame in logs:
        ways = np.logaddexp(np.logaddexp(alpha[2:], alpha[1:-1]), alpha[:-2] + skips)
        alpha[2:] = ways + frame[states]
    return float(np.logaddexp(alpha[-1], alpha[-2]))


def _prefix_beam(logs: Array, blank: int, width: int) -> list[list[int]]:
    """Hannun and others' search (2014), in which the alignments of a prefix add up."""
    # A prefix is a number, so that a frame's work does not grow with the frames before it.
    origins, numbers = [(0, blank)], dict[tuple[int, int], int]()
    beam = {0: [0.0, _NEVER]}  # The log-probabilities of ending in a blank, and in a label.
    for frame, likely in zip(logs, likeliest(logs, width + 2).tolist(), strict=True):
        reached: defaultdict[tuple[int, int], list[float]] = defaultdict(lambda: [_NEVER, _NEVER])
        kept = defaultdict(list)
        for parent, label in (origins[prefix] for prefix in beam):
            kept[parent].append(label)
        for prefix, (after_blank, after_label) in beam.items():
            total, last = np.logaddexp(after_blank, after_label), origins[prefix][1]
            same = reached[origins[prefix]]
            same[:] = total + frame[blank], np.logaddexp(same[1], after_label + frame[last])
            for label in {*likely, *kept[prefix]} - {blank}:
                longer = reached[prefix, label]
                before = after_blank if label == last else total
                longer[1] = np.logaddexp(longer[1], before + frame[label])
        beam = {}
        for origin in sorted(reached, key=lambda key: -np.logaddexp.reduce(reached[key]))[:width]:
            if origin != origins[0] and numbers.setdefault(origin, len(origins)) == len(origins):
                origins.append(origin)
            beam[numbers.get(origin, 0)] = reached[origin]

    def spelled(prefix: int) -> list[int]:
        labels = []
        while prefix:
            prefix, label = origins[prefix]
            labels.append(label)
        return labels[::-1]

    return [spelled(prefix) for prefix in beam]
