"""The functions of the expression language in NumPy, one sample or one sequence at a time."""

import itertools
import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def layer_norm(x, scale, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias


def same(image, window, stride):
    """TensorFlow's SAME padding."""
    counts = [math.ceil(n / step) for n, step in zip(image[:2], stride, strict=True)]
    totals = [max((counts[i] - 1) * stride[i] + window[i] - image[i], 0) for i in (0, 1)]
    return [(total // 2, total - total // 2) for total in totals]


def slide(function, x, window, stride, pad, fill):
    sides = same(x.shape, window, stride) if pad is True else pad or [(0, 0), (0, 0)]
    x = np.pad(x, [*sides, (0, 0)], constant_values=fill)
    rows, columns = (range(0, x.shape[i] - window[i] + 1, stride[i]) for i in (0, 1))
    return np.array(
        [[function(x[i : i + window[0], j : j + window[1]]) for j in columns] for i in rows]
    )


def convolution(x, kernel, stride=(1, 1), pad=False, dilation=(1, 1), groups=1):
    def product(patch):
        parts = np.split(patch[:: dilation[0], :: dilation[1]], groups, -1)
        pairs = zip(parts, np.split(kernel, groups, -1), strict=True)
        return np.concatenate([np.tensordot(part, taps, 3) for part, taps in pairs])

    window = [(kernel.shape[i] - 1) * dilation[i] + 1 for i in (0, 1)]
    return slide(product, x, window, stride, pad, 0)


def convolution_transpose(x, kernel, stride, pad, shape):
    """The adjoint of the convolution of images of that shape."""
    units = np.eye(math.prod(shape)).reshape(-1, *shape)
    sums = [np.sum(convolution(unit, kernel, stride, pad) * x) for unit in units]
    return np.reshape(sums, shape)


def pool(function, x, window, stride=None, pad=False):
    return slide(lambda patch: function(patch, (0, 1)), x, window, stride or window, pad, np.nan)


def loop(step, inputs, state, reverse=False):
    """`step(x, state)` gives the output and the next state."""
    outputs = []
    for x in inputs[::-1] if reverse else inputs:
        output, state = step(x, state)
        outputs.append(output)
    return outputs[::-1] if reverse else outputs


def rnn(inputs, W, R, b, initial=0, reverse=False):
    def step(x, h):
        return (np.tanh(x @ W + h @ R + b),) * 2

    return np.reshape(loop(step, inputs, np.zeros(len(R)) + initial, reverse), (-1, len(R)))


def gru(inputs, W, R, b, initial=0, reverse=False):
    def step(x, h):
        now, past = np.split(x @ W + b, 3), np.split(h @ R, 3)
        reset, update = sigmoid(now[0] + past[0]), sigmoid(now[1] + past[1])
        return (update * h + (1 - update) * np.tanh(now[2] + reset * past[2]),) * 2

    return np.reshape(loop(step, inputs, np.zeros(len(R)) + initial, reverse), (-1, len(R)))


def lstm(inputs, W, R, b, initial=0, reverse=False, cell=None):
    def step(x, state):
        enter, forget, candidate, leave = np.split(x @ W + state[0] @ R + b, 4)
        c = sigmoid(forget) * state[1] + sigmoid(enter) * np.tanh(candidate)
        h = sigmoid(leave) * np.tanh(c)
        return h, (h, c)

    state = [np.zeros(len(R)) + x for x in (initial, initial if cell is None else cell)]
    return np.reshape(loop(step, inputs, state, reverse), (-1, len(R)))


def attend(query, keys, values, heads=1):
    """For one query. With nothing to look at, zeros."""
    parts = (np.split(x, heads, -1) for x in (query, keys, values))
    return np.concatenate(
        [softmax(k @ q / math.sqrt(len(q))) @ v for q, k, v in zip(*parts, strict=True)]
    )


def collapsed(path, blank):
    return [label for label, _ in itertools.groupby(path) if label != blank]


def ctc(labels, z, blank):
    """By the sum over every path."""
    p = softmax(z)
    paths = itertools.product(range(z.shape[1]), repeat=len(z))
    total = sum(
        math.prod(p[time, label] for time, label in enumerate(path))
        for path in paths
        if collapsed(path, blank) == list(labels)
    )
    return -math.log(total)


def edit_distance(a, b):
    if not len(a) or not len(b):
        return len(a) + len(b)
    substituted = edit_distance(a[1:], b[1:]) + (a[0] != b[0])
    return min(substituted, edit_distance(a[1:], b) + 1, edit_distance(a, b[1:]) + 1)
