"""Attention, rotary positions, convolution along steps, norms and resizing, against NumPy."""

import numpy as np
import pytest
from scipy import ndimage, special

from expctl.core.streams import Stream
from tests.backends import formulas as f
from tests.backends.computing import Probe, assert_records, data_set, once, per_record, per_step
from tests.backends.exported import onnx_samples
from tests.graph.test_builder import build, problems

RNG = np.random.default_rng(0)
GIVEN = {
    "x": [RNG.normal(size=(n, 8)) for n in (6, 0, 1, 5)],
    "m": [RNG.normal(size=(n, 8)) for n in (2, 3, 0, 7)],
    "t": RNG.normal(size=(4, 5, 8)),
    "image": RNG.normal(size=(4, 3, 5, 4)),
}
K = RNG.normal(size=(4, 8, 2))


def attend(q, k, v, heads=1, kv_heads=None, causal=False, window=99):
    shared = kv_heads or heads
    used = np.arange(heads) // (heads // shared)
    k, v = (np.hstack([np.split(x, shared, 1)[head] for head in used]) for x in (k, v))
    seen = [slice(max(t - window + 1, 0), t + 1) if causal else slice(None) for t in range(len(q))]
    rows = [f.attend(row, k[at], v[at], heads) for row, at in zip(q, seen, strict=True)]
    return np.reshape(rows, (-1, v.shape[1]))


def rotary(x, heads=1, base=10000):
    size = x.shape[1] // heads
    halves = x.reshape(len(x), heads, 2, size // 2)
    angles = np.outer(range(len(x)), base ** (-2 * np.arange(size // 2) / size))[:, None]
    turned = (halves[:, :, 0] + 1j * halves[:, :, 1]) * np.exp(1j * angles)
    return np.stack([turned.real, turned.imag], 2).reshape(x.shape)


def attention(query, memory, p):
    q, k, v = query @ p["Wq"], memory @ p["Wk"], memory @ p["Wv"]
    return attend(rotary(q, 4), rotary(k, 2), v, 4, 2, True, 2) @ p["Wo"]


def conv(x, kernel=K, stride=1, dilation=1, pad=0):
    span = (len(kernel) - 1) * dilation + 1
    named = {"same": f.same((len(x), 1), (span, 1), (stride, 1))[0], "causal": (span - 1, 0)}
    padded = np.pad(x, [named.get(pad, (pad, pad)), (0, 0)])
    starts = range(0, len(padded) - span + 1, stride)
    rows = [np.tensordot(padded[at : at + span : dilation], kernel, 2) for at in starts]
    return np.reshape(rows, (-1, kernel.shape[-1]))


def group_norm(image, p, **_):
    parts = [(x - x.mean()) / np.sqrt(x.var() + 1e-5) for x in np.split(image, 2, -1)]
    return np.concatenate(parts, -1) * p["scale"] + p["bias"]


def resized(height, width, order):
    zoom = (height / 3, width / 5, 1)
    return lambda image, **_: ndimage.zoom(image, zoom, None, order, "nearest", grid_mode=True)


def gelu(t, **_):
    return t * (1 + np.tanh(np.sqrt(2 / np.pi) * (t + 0.044715 * t**3))) / 2


# x and m are sequences on two axes, t is [tokens, size], and p has the node's own parameters.
EXPECTED = {
    "attend(x, m[:4], m[:6], 4, kv_heads=2)": lambda x, m, **_: attend(x, m[:, :4], m[:, :6], 4, 2),
    "attend(x, m, m, 2, true, window=2)": lambda x, m, **_: attend(x, m, m, 2, 2, True, 2),
    "attend(x, x, x, dropout=0.5)": lambda x, **_: attend(x, x, x),
    "attend(t[:2], t[:, :4], t, 2, kv_heads=1, dropout=0.5)": lambda t, **_: attend(
        t[:2], t[:, :4], t, 2, 1
    ),
    "attend(x, t, t, heads=2)": lambda x, t, **_: attend(x, t, t, 2),
    "attention(x, x, 4, true, kv_heads=2, window=2, rotary=true)": lambda x, p, **_: attention(
        x, x, p
    ),
    "attention(t, t, 4, true, kv_heads=2, window=2, rotary=true)": lambda t, p, **_: attention(
        t, t, p
    ),
    "rotary(x, heads=2, base=50)": lambda x, **_: rotary(x, 2, 50),
    "rotary(t)": lambda t, **_: rotary(t),
    "convolution1d(x, K)": lambda x, **_: conv(x),
    "convolution1d(x, K, pad=true) + x[:2]": lambda x, **_: conv(x, pad="same") + x[:, :2],
    "convolution1d(x, K, 1, 2, 'causal') + x[:2]": lambda x, **_: (
        conv(x, K, 1, 2, "causal") + x[:, :2]
    ),
    "convolution1d(m, K, 3, pad=true) + convolution1d(m, K, 3, pad=causal)": lambda m, **_: (
        conv(m, K, 3, pad="same") + conv(m, K, 3, pad="causal")
    ),
    "convolution1d(m, K, 2, 2, pad=4)": lambda m, **_: conv(m, K, 2, 2, 4),
    "conv1d(x, 8, 2) + sequence_slice(x, 1)": lambda x, p, **_: conv(x, p["W"]) + p["b"] + x[1:],
    "linear(t, 3)": lambda t, p, **_: t @ p["W"] + p["b"],
    "rms_norm(t)": lambda t, p, **_: t / np.sqrt((t**2).mean(1)[:, None] + 1e-6) * p["scale"],
    "layer_norm(t, bias=false)": lambda t, p, **_: f.layer_norm(t, p["scale"], 0),
    "group_norm(image, 2)": group_norm,
    "resize(image, [7, 2])": resized(7, 2, 1),
    "resize(image, [6, 3], method=nearest)": resized(6, 3, 0),
    "gelu(t, approximate=true)": gelu,
    "erf(x)": lambda x, **_: special.erf(x),
    "cumsum(t, axis=0) + cumsum(t)": lambda t, **_: t.cumsum(0) + t.cumsum(1),
}
NODES = {f"n{number}": text for number, text in enumerate(EXPECTED)}


@once
def computed():
    streams = {name: per_step(GIVEN[name], f"{name}_steps") for name in "xm"}
    data = data_set(**streams, t=per_record(GIVEN["t"]), image=per_record(GIVEN["image"]))
    probe = Probe(NODES | {"K": "parameter([4, 8, 2])"}, data, {"K": K})
    return probe, onnx_samples(probe.model, [*NODES], GIVEN)


@pytest.mark.parametrize("name", NODES, ids=NODES.get)
def test_value_gradient_and_export(name):
    probe, exported = computed()
    parts = (key.partition(".") for key in probe.model.tensors)
    own = {part: probe.model.tensors[f"{name}.{part}"] for owner, _, part in parts if owner == name}
    records = [dict(zip(GIVEN, each, strict=True)) for each in zip(*GIVEN.values(), strict=True)]
    expected = [EXPECTED[NODES[name]](p=own, **record) for record in records]
    assert_records(probe.values[name], expected)
    probe.assert_gradient(name)
    np.testing.assert_allclose(exported[name], probe.values[name].rows, 1e-4, 1e-4)


def test_a_causal_convolution_runs_step_by_step():
    graph = build({"h": "tanh(s + conv1d(past_value(h), 4, 3, pad=causal))"})
    assert all(node.definition.fits_windows for node in graph)


def test_the_axes_are_known_before_the_sizes_are():
    streams = {"t": Stream(None), "s": Stream(None, axis="steps")}
    nodes = {
        "a": "group_norm(attention(t, t, 2, rotary=true, kv_heads=1), 2)",
        "b": "conv1d(attention(s, s, rotary=true), 4, 3, pad=causal) + s",
        "c": "conv1d(s, 4, 3, stride=2) * random_normal(s.dim)",
    }
    graph = build(nodes, streams)
    assert [graph[name].axis for name in nodes] == ["*", "steps", "steps-2/2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("attend(s, s, s, window=2)", "a window needs causal=true"),
        ("attend(s, s, s, heads=2, kv_heads=1)", "for 1 of 2 heads the keys' size is 2"),
        ("attend(s, s, s, heads=4, kv_heads=3)", "4 heads cannot share 3 kv_heads"),
        ("attention(x, x)", "is not a sequence"),
        ("attention(image, image)", "each is [tokens, size]"),
        ("rotary(s, heads=4)", "4 heads of an even size"),
        ("conv1d(image, 2, 3)", "image is not a sequence"),
        ("conv1d(s, 4, 3) + s", "on the sequence axis steps-2"),
        ("convolution1d(s, parameter([3, 2, 2]))", "s is [4] but"),
        ("group_norm(image, 3)", "3 groups cannot share"),
        ("resize(s, 2)", "not [height, width, channels]"),
        ("einsum('ij,j->i', image, x)", "does not have the axes 'ij'"),
        ("einsum('i,i', x, s)", "i is both 3 and 4"),
        ("einsum('i->j', x)", "can name each axis of the operands once"),
        ("einsum('i,i', x)", "is for 2 operands, not 1"),
        ("partner(s)", "s must have one value for each record"),
        ("contrastive(x, x, -1)", "the temperature must be above 0"),
        ("random_crop(x, 2)", "not [height, width, channels]"),
        ("random_normal(0)", "shape cannot be"),
    ],
)
def test_misuse_is_refused(text, message):
    assert message in problems({"y": text})[0]


def test_a_large_convolution_of_one_image_is_not_changed_by_the_blank_one_beside_it():
    image = RNG.normal(size=(1, 18, 18, 32))
    probe = Probe({"y": "conv(image, 64, 3, bias=false) / 8"}, data_set(image=per_record(image)))
    assert_records(probe.values["y"], [f.convolution(image[0], probe.model.tensors["y.W"]) / 8])
    probe.assert_gradient("y")
