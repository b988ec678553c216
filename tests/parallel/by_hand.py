"""The parallel methods for a softmax regression, from their formulas, with ranks as list items."""

import numpy as np

_RANDOM = np.random.default_rng(5)
X, CLASSES = _RANDOM.normal(size=(41, 4)).round(2), _RANDOM.integers(3, size=41)
FIRST = np.vstack([_RANDOM.normal(size=(4, 3)).round(2), np.zeros(3)])
"""W, with the bias as a last row."""
SIZE, RATE, MOMENTUM, EPOCHS = 5, 0.05, 0.6, 3


def quantised(row, bits, zero_threshold=True):
    if bits == 1 and zero_threshold:
        return np.array([row[(row >= 0) == (x >= 0)].mean() for x in row])
    if bits == 1:
        distance = np.abs(row - row.mean()).mean()
        return np.where(row >= row.mean(), row.mean() + distance, row.mean() - distance)
    if not (sigma := np.sqrt(np.mean(row**2))):
        return row
    step = 8 * sigma / (2**bits - 1)
    return -4 * sigma + (np.clip(np.floor((row + 4 * sigma) / step), 0, 2**bits - 1) + 0.5) * step


def _gradient(w, records):
    x = np.hstack([X[records], np.ones((len(records), 1))])
    p = np.exp(x @ w)
    return x.T @ (p / p.sum(1, keepdims=True) - np.eye(3)[CLASSES[records]])


def _step(w, v, gradient, samples):
    momentum = MOMENTUM ** (samples / SIZE)
    v = momentum * v + (1 - momentum) * RATE * gradient
    return w - v, v


def _shares(epoch, ranks):
    for first in range(0, len(X), SIZE):
        records = np.arange(first, min(first + SIZE, len(X)))
        yield [records[(epoch * len(X) + records) % ranks == rank] for rank in range(ranks)]


def data_parallel(ranks, bits=(64,) * EPOCHS, late=False, zero_threshold=True):
    w, v = FIRST, 0
    for epoch in range(EPOCHS):
        lost, waiting = np.zeros((ranks + 1, *w.shape)), []

        def sent(x, sender, lost=lost, bits=bits[epoch]):
            if bits == 64:
                return x
            x = x + lost[sender]
            coded = np.array([quantised(row, bits, zero_threshold) for row in x])
            lost[sender] = x - coded
            return coded

        for shares in _shares(epoch, ranks):
            total = sum(sent(_gradient(w, own), rank) for rank, own in enumerate(shares))
            waiting.append((sent(total, ranks), sum(map(len, shares))))
            if len(waiting) > late:
                w, v = _step(w, v, *waiting.pop(0))
        if waiting:
            w, v = _step(w, v, *waiting.pop())
    return w


def in_blocks(ranks, block, beta=None, zeta=1, nesterov=True, reset=True):
    """Model averaging, or with `beta` block momentum."""
    start, u, own = FIRST, 0, [(FIRST, 0)] * ranks
    for epoch in range(EPOCHS):
        seen, steps = np.zeros(ranks), list(_shares(epoch, ranks))
        for shares in steps:
            own = [
                _step(w, v, _gradient(w, records), len(records)) if len(records) else (w, v)
                for (w, v), records in zip(own, shares, strict=True)
            ]
            seen += list(map(len, shares))
            if seen.min() < block // ranks and shares is not steps[-1]:
                continue
            if beta is None:
                start = sum(n * w for n, (w, _) in zip(seen, own, strict=True)) / seen.sum()
            else:
                u = beta * u + (1 - beta) * zeta * sum(start - w for w, _ in own)
                start = start - u - nesterov * beta * u
            own, seen = [(start, 0 if beta is not None and reset else v) for _, v in own], 0 * seen
    return start
