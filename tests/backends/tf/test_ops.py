"""Each op on one sample, with operands that are parameters, records, steps or sparse."""

import numpy as np
import pytest

from tests.backends import formulas as f
from tests.backends.computing import Probe, assert_records, data_set, once, per_record, per_step

LENGTHS = (2, 0, 3, 1)


def hardmax(x, axis):
    return np.moveaxis(np.eye(x.shape[axis])[x.argmax(axis)], -1, axis)


def wrong(labels, z, top_n):
    return float(labels.argmax() not in np.argsort(-z, kind="stable")[:top_n])


def binary_cross_entropy(labels, p):
    return -np.sum(labels * np.log(p) + (1 - labels) * np.log(1 - p))


def cosine(a, b):
    return np.sum(a * b) / (np.linalg.norm(a) * np.linalg.norm(b) or 1)


# a and b are [2, 3].
UNARY = {
    "abs(a)": np.abs,
    "exp(a)": np.exp,
    "log(a + 9)": lambda a: np.log(a + 9),
    "sqrt(a + 9)": lambda a: np.sqrt(a + 9),
    "square(a)": np.square,
    "reciprocal(a + 9)": lambda a: 1 / (a + 9),
    "floor(a)": np.floor,
    "ceil(a)": np.ceil,
    "sin(a)": np.sin,
    "cos(a)": np.cos,
    "tanh(a)": np.tanh,
    "sigmoid(a)": f.sigmoid,
    "relu(a)": lambda a: np.maximum(a, 0),
    "elu(a)": lambda a: np.where(a > 0, a, np.expm1(a)),
    "selu(a)": lambda a: 1.0507009873554805 * np.where(a > 0, a, 1.6732632423543772 * np.expm1(a)),
    "gelu(a)": f.gelu,
    "softplus(a)": lambda a: np.log1p(np.exp(a)),
    "swish(a)": lambda a: a * f.sigmoid(a),
    "identity(a)": lambda a: a,
    "-a": np.negative,
    "a ** 2": np.square,
    "leaky_relu(a, alpha=0.2)": lambda a: np.where(a > 0, a, 0.2 * a),
    "softmax(a)": f.softmax,
    "softmax(a, axis=0)": lambda a: f.softmax(a, 0),
    "log_softmax(a, axis=-2)": lambda a: np.log(f.softmax(a, 0)),
    "hardmax(a)": lambda a: hardmax(a, -1),
    "hardmax(a, axis=0)": lambda a: hardmax(a, 0),
    "reduce_sum(a)": np.sum,
    "reduce_sum(a[0, 0])": lambda a: a[0, 0],
    "reduce_mean(a, axis=0)": lambda a: a.mean(0),
    "reduce_max(a, axis=-1, keepdims=true)": lambda a: a.max(-1, keepdims=True),
    "reduce_min(a, keepdims=true)": lambda a: a.min(keepdims=True),
    "reduce_prod(a, axis=1)": lambda a: a.prod(1),
    "reduce_log_sum_exp(a, axis=[0, 1])": lambda a: np.log(np.exp(a).sum()),
    "argmax(a)": np.argmax,
    "argmin(a, axis=0, keepdims=true)": lambda a: a.argmin(0, keepdims=True),
    "reshape(a, [3, -1])": lambda a: a.reshape(3, 2),
    "flatten(a)": np.ravel,
    "transpose(a)": np.transpose,
    "transpose(expand_dims(a, -1), [1, 2, 0])": lambda a: a[..., None].transpose(1, 2, 0),
    "squeeze(a[0:1, 1:])": lambda a: a[0, 1:],
    "a[-1]": lambda a: a[-1],
    "a[..., ::-2]": lambda a: a[..., ::-2],
    "pad(a, [[1, 0], [0, 2]])": lambda a: np.pad(a, [(1, 0), (0, 2)]),
    "einsum('ij->j', a)": lambda a: a.sum(0),
    "einsum('ii', a[:, 1:])": lambda a: np.trace(a[:, 1:]),
    "one_hot(argmax(a), 6)": lambda a: np.eye(6)[a.argmax()],
    "one_hot(argmax(a, axis=1), 3)": lambda a: np.eye(3)[a.argmax(1)],
}
BINARY = {
    "a + b": np.add,
    "a + b[0]": lambda a, b: a + b[0],
    "a - b[:, 0:1]": lambda a, b: a - b[:, :1],
    "a[0, 0] * b": lambda a, b: a[0, 0] * b,
    "a / (b + 9)": lambda a, b: a / (b + 9),
    "(a + 9) ** (b / 4)": lambda a, b: (a + 9) ** (b / 4),
    "(a < b) + 2 * (a <= b) + 4 * (a > b)": lambda a, b: 1.0 * (a < b) + 2 * (a <= b) + 4 * (a > b),
    "(a >= b) + 2 * (a == a) + 4 * (a != b)": lambda a, b: (a >= b) + 2.0 + 4 * (a != b),
    "minimum(a, b)": np.minimum,
    "maximum(a, b[1])": lambda a, b: np.maximum(a, b[1]),
    "log_add_exp(a + 900, b + 900)": lambda a, b: np.logaddexp(a, b) + 900,
    "clip(a, b - 0.5, 9)": lambda a, b: np.clip(a, b - 0.5, 9),
    "where(a[0] > 0, b, 2)": lambda a, b: np.where(a[0] > 0, b, 2),
    "a @ transpose(b)": lambda a, b: a @ b.T,
    "flatten(a) @ flatten(b)": np.vdot,
    "a[0, :2] @ b": lambda a, b: a[0, :2] @ b,
    "a @ reshape(b, [3, 1, 2])": lambda a, b: np.tensordot(a, b.reshape(3, 1, 2), 1),
    "einsum('qD, kD -> kq', a, b)": lambda a, b: b @ a.T,
    "einsum('...j,j', a, b[0])": lambda a, b: a @ b[0],
    "einsum('fb,fbd->fd', a, einsum('fb,d->fbd', b, b[0]))": lambda a, b: np.outer(
        (a * b).sum(1), b[0]
    ),
    "concat([a, b, a], axis=0)": lambda a, b: np.concatenate([a, b, a]),
    "concat([a[0], [1, 2], b[1]])": lambda a, b: np.concatenate([a[0], [1, 2], b[1]]),
    "gather(a, argmax(b, axis=0))": lambda a, b: a[b.argmax(0)],
    "gather(flatten(a), 5 - argmax(b))": lambda a, b: a.ravel()[5 - b.argmax()],
    "cross_entropy_with_softmax(a, b)": lambda a, b: -np.sum(a * np.log(f.softmax(b))),
    "classification_error(a, b)": lambda a, b: sum(map(wrong, a, b, [1, 1])) / 2,
    "classification_error(flatten(a), flatten(b), top_n=3)": lambda a, b: wrong(a, b.ravel(), 3),
    "squared_error(a, b)": lambda a, b: np.sum((a - b) ** 2),
    "squared_error(a[0], b)": lambda a, b: np.sum((a[0] - b) ** 2),
    "binary_cross_entropy(a, sigmoid(b))": lambda a, b: binary_cross_entropy(a, f.sigmoid(b)),
    "binary_cross_entropy(a, b / 9 + 0.5)": lambda a, b: binary_cross_entropy(a, b / 9 + 0.5),
    "cosine_similarity(a, b)": cosine,
}
STAYING_SPARSE = ("identity(a)", "reshape(a, [3, -1])", "flatten(a)")
KINDS = {
    ("step", "step"): UNARY | BINARY,
    ("parameter", "record"): UNARY | BINARY,
    ("record", "step"): BINARY,
    ("step", "parameter"): BINARY,
    ("sparse step", "sparse record"): {text: UNARY[text] for text in STAYING_SPARSE} | BINARY,
    ("one-hot record", "step"): BINARY,
}


def operand(kind, random):
    """The samples of each record: one, or one for each step."""
    counts = LENGTHS if "step" in kind else [1] * len(LENGTHS)
    rows = random.normal(size=(sum(counts), 2, 3))
    if kind == "parameter":
        rows[:] = rows[0]
    elif "sparse" in kind:
        rows *= random.random(rows.shape) < 0.6
    elif "one-hot" in kind:
        rows = np.eye(6)[random.integers(6, size=len(rows))].reshape(rows.shape)
    return np.split(rows, np.cumsum(counts)[:-1])


@once
def probed(kinds):
    random = np.random.default_rng(3)
    nodes = {f"n{number}": text for number, text in enumerate(KINDS[kinds])}
    samples, streams, tensors = {}, {}, {}
    for name, kind in zip("ab", kinds, strict=True):
        samples[name] = rows = operand(kind, random)
        if kind == "parameter":
            nodes[name], tensors[name] = "parameter([2, 3])", rows[0][0]
        elif "step" in kind:
            streams[name] = per_step(rows, sparse=" " in kind)
        else:
            streams[name] = per_record(np.concatenate(rows), sparse=" " in kind)
    return Probe(nodes, data_set(**streams), tensors), samples


@pytest.mark.parametrize(
    ("kinds", "text"),
    [pytest.param(kinds, text, id=f"{kinds}: {text}") for kinds in KINDS for text in KINDS[kinds]],
)
def test_value_and_gradient(kinds, text):
    probe, samples = probed(kinds)
    name, formula = f"n{list(KINDS[kinds]).index(text)}", KINDS[kinds][text]
    node, used = probe.model.graph[name], "a" if text in UNARY else "ab"
    assert node.is_sequence == any("step" in kind for kind in kinds[: len(used)])
    expected = []
    for operands in zip(*(samples[x] for x in used), strict=True):
        rows = [formula(*each) for each in zip(*np.broadcast_arrays(*operands), strict=True)]
        assert all(np.shape(row) == node.shape for row in rows)
        expected.append(np.reshape(rows, (-1, *node.shape)) if node.is_sequence else rows[0])
    assert_records(probe.values[name], expected if node.axis else expected[:1])
    probe.assert_gradient(name)


def test_stop_gradient_stops_it():
    x = np.array([[0.5, -2.0]])
    probe = Probe({"y": "x * stop_gradient(x)"}, data_set(x=per_record(x)))
    slope = probe.model.tensors["weights_y"] * np.cos(x * x) * x
    np.testing.assert_allclose(probe.gradients("y")["x"], slope)


def response_norm(x, _k):
    squares = np.pad(x**2, [(0, 0), (0, 0), (1, 1)])
    return x / (2 + 0.5 * (squares[..., :-2] + squares[..., 1:-1] + squares[..., 2:]) / 3) ** 0.75


# x is [5, 6, 4] and k is [3, 2, 4, 4].
IMAGES = {
    "convolution(x, k)": f.convolution,
    "convolution(x, k, stride=2, pad=true)": lambda x, k: f.convolution(x, k, (2, 2), True),
    "convolution(x, k, stride=[1, 3], pad=[[2, 0], [1, 1]])": lambda x, k: f.convolution(
        x, k, (1, 3), [(2, 0), (1, 1)]
    ),
    "convolution(x, k, dilation=[2, 3], pad=true)": lambda x, k: f.convolution(
        x, k, pad=True, dilation=(2, 3)
    ),
    "convolution(x, k[:, :, :2], groups=2)": lambda x, k: f.convolution(x, k[:, :, :2], groups=2),
    "convolution(x, reshape(k[:, :, :2], [3, 2, 1, 8]), groups=4)": lambda x, k: f.convolution(
        x, k[:, :, :2].reshape(3, 2, 1, 8), groups=4
    ),
    "convolution_transpose(x[:2, :2], k, stride=2)": lambda x, k: f.convolution_transpose(
        x[:2, :2], k, (2, 2), False, (5, 4, 4)
    ),
    "convolution_transpose(x[:2, :2], k, 3, pad=true)": lambda x, k: f.convolution_transpose(
        x[:2, :2], k, (3, 3), True, (6, 6, 4)
    ),
    "convolution_transpose(x[:2, :2], k, 2, [[1, 0], [0, 1]])": lambda x, k: (
        f.convolution_transpose(x[:2, :2], k, (2, 2), [(1, 0), (0, 1)], (4, 3, 4))
    ),
    "max_pool(x, 2)": lambda x, k: f.pool(np.nanmax, x, (2, 2)),
    "max_pool(x - 9, 3, stride=2, pad=true)": lambda x, k: f.pool(
        np.nanmax, x - 9, (3, 3), (2, 2), True
    ),
    "max_pool(x - 9, 2, pad=[[1, 1], [1, 0]])": lambda x, k: f.pool(
        np.nanmax, x - 9, (2, 2), pad=[(1, 1), (1, 0)]
    ),
    "avg_pool(x, [2, 3], stride=1)": lambda x, k: f.pool(np.nanmean, x, (2, 3), (1, 1)),
    "avg_pool(x, 3, stride=2, pad=true)": lambda x, k: f.pool(np.nanmean, x, (3, 3), (2, 2), True),
    "avg_pool(x, 3, pad=[[2, 1], [0, 2]])": lambda x, k: f.pool(
        np.nanmean, x, (3, 3), pad=[(2, 1), (0, 2)]
    ),
    "global_avg_pool(x)": lambda x, k: x.mean((0, 1)),
    "local_response_norm(x, radius=1, bias=2, alpha=0.5)": response_norm,
}


@once
def probed_images():
    random = np.random.default_rng(0)
    x, k = random.normal(size=(2, 5, 6, 4)), random.normal(size=(3, 2, 4, 4))
    nodes = {f"n{number}": text for number, text in enumerate(IMAGES)}
    return (
        Probe(nodes | {"k": "parameter([3, 2, 4, 4])"}, data_set(x=per_record(x)), {"k": k}),
        x,
        k,
    )


@pytest.mark.parametrize(("number", "text"), list(enumerate(IMAGES)))
def test_image_value_and_gradient(number, text):
    probe, images, kernel = probed_images()
    expected = [IMAGES[text](image, kernel) for image in images]
    assert probe.model.graph[f"n{number}"].shape == expected[0].shape
    assert_records(probe.values[f"n{number}"], expected)
    probe.assert_gradient(f"n{number}")
