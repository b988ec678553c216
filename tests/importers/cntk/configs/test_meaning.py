"""Imported networks against NumPy, which here works on CNTK's own column-major tensors."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from expctl.data.options import ReaderOptions
from expctl.data.source import Source
from expctl.graph.language.builder import build_graph
from expctl.graph.options import NetworkOptions
from expctl.importers.cntk.network.generator import uniform

RANDOM = np.random.default_rng(0)


def drawn(seed, *dims):
    """init='uniform' with initValueScale=20."""
    return (uniform(seed, np.prod(dims)) * float(np.float32(0.05)) * 20).reshape(dims, order="F")


def flat(tensor):
    return tensor.ravel(order="F")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def slide(x, window, stride, reduce):
    """CNTK's automatic padding: windows are centred on points that are centred in the image."""
    centres = [
        np.arange((n - 1) % step // 2, n, step) for n, step in zip(x.shape, stride, strict=False)
    ]
    padded = np.pad(x, [(k, k) for k in window] + [(0, 0)], constant_values=np.nan)
    starts = [c + k - (k - 1) // 2 for c, k in zip(centres, window, strict=True)]
    cells = [reduce(padded[i : i + window[0], j : j + window[1]]) for i, j in product(*starts)]
    return np.reshape(cells, (len(centres[0]), len(centres[1]), -1))


def check(found, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], np.atleast_2d(value), atol=1e-9, err_msg=name)


def test_images(configs):
    x = RANDOM.normal(size=(6, 4, 3))
    builder = """BrainScriptNetworkBuilder = {
        x = Input {6:4:3}
        W (dims, seed) = ParameterTensor {dims, initValueScale = 20, randomSeed = seed}
        c = Convolution (W ((3:2:3:2), 1), x, (3:2), mapDims = 2, stride = (2:1)) + W ((1:1:2), 2)
        top = MaxPoolingLayer {(3:3), stride = 2, pad = true} (x)
        mean = AveragePoolingLayer {(2:3), stride = (3:1), pad = true} (x)
        d = Times (W ((2:0), 3), c, inferInputRankToMap = 0)
        joined = Splice (c : Slice (0, 3, x, axis = 1), axis = 3)
        columns = ReduceSum (c, axis = 2)
        shifted = top - Splice (Constant (1) : Constant (2) : Constant (3), axis = 3)
        turned = TransposeDimensions (NewReshape (c, (4:0)), 1, 2)
        back = MaxUnpoolingLayer {(2:2), stride = 2} (MaxPoolingLayer {(2:2), stride = 2} (x), x)
        spread = ConvolutionTranspose (W ((3:2:1:3), 4), x, (3:2:1), stride = (2:1))
        lrn = {
            box = ParameterTensor {(1:1:3:1), learningRateMultiplier = 0, initValue = 0.5 / 3}
            sums = Convolution (box, SplitDimension (x .* x, 3, 1), (1:1:3), mapDims = 1)
            s = FlattenDimensions (sums, 3, 2)
            r = x .* Reciprocal (Exp (0.75 .* Log (2 + s))) }.r
    }"""
    kernel = drawn(1, 3, 2, 3, 2)
    c = slide(
        x, (3, 2), (2, 1), lambda w: np.einsum("whc,whck->k", np.nan_to_num(w), kernel)
    ) + drawn(2, 1, 1, 2)
    top = slide(x, (3, 3), (2, 2), lambda w: np.nanmax(w, (0, 1)))
    tiles = x.reshape(3, 2, 2, 2, 3)
    squares = np.pad(x * x, [(0, 0), (0, 0), (1, 1)])
    spread = np.zeros((13, 5))
    for i, j in np.ndindex(6, 4):
        spread[2 * i : 2 * i + 3, j : j + 2] += drawn(4, 3, 2, 3) @ x[i, j]
    expected = {
        "spread": spread[1:-1, :-1],
        "c": c,
        "top": top,
        "mean": slide(x, (2, 3), (3, 1), lambda w: np.nanmean(w, (0, 1))),
        "d": drawn(3, 2, c.size) @ flat(c),
        "joined": np.concatenate([c, x[:3]], axis=2),
        "columns": c.sum(axis=1),
        "shifted": top - [1, 2, 3],
        "turned": flat(c).reshape(4, -1, order="F").T,
        "back": (tiles * (tiles == tiles.max((1, 3), keepdims=True))).reshape(x.shape),
        "lrn": x / (2 + 0.5 / 3 * sum(squares[..., i : i + 3] for i in range(3))) ** 0.75,
    }
    found = configs.compute(builder, [[flat(x)]], expected)
    check(found, {name: flat(value) for name, value in expected.items()})


def test_matrices_from_files_have_a_row_for_each_output(configs):
    Path("w.txt").write_text("1 2 3\n4 5 6\n")
    builder = """BrainScriptNetworkBuilder = {
        x = Input {3} ; W = Parameter (2, 3, initFromFilePath = "w.txt")
        z = W * x ; back = TransposeTimes (W, z) ; rows = RowSlice (1, 2, x) }"""
    found = configs.compute(builder, [[[1, 0, -1]]], ["z", "back", "rows"])
    check(found, {"z": [-2, -2], "back": [-10, -14, -18], "rows": [0, -1]})


def test_a_product_sums_over_as_many_axes_as_its_weights_have(configs):
    x = RANDOM.normal(size=(4, 3, 2))
    builder = """BrainScriptNetworkBuilder = {
        x = Input {4:3:2}
        W (dims) = ParameterTensor {dims, initValueScale = 20, randomSeed = 1}
        stated = W ((5:4:3)) * x
        open = W ((5:0:0)) * x
        mapped = Times (W ((5:0)), x, inferInputRankToMap = 1)
        pooled = W ((5:0:0)) * MaxPoolingLayer {(1:1)} (x)
        one = Times (W ((5:4)), x, inferInputRankToMap = 0)
    }"""
    two_axes = flat(np.einsum("owh,whc->oc", drawn(1, 5, 4, 3), x))
    expected = dict.fromkeys(["stated", "open", "mapped", "pooled"], two_axes)
    expected["one"] = flat(np.einsum("ow,whc->ohc", drawn(1, 5, 4), x))
    check(configs.compute(builder, [[flat(x)]], expected), expected)


def lstm(steps, w, r, peep=(0, 0, 0), project=None):
    """Gates are input, candidate, forget, output; both states start at 0.1."""
    h, c, outputs = np.full(r.shape[1], 0.1), np.full(len(r) // 4, 0.1), []
    for x in steps:
        enter, candidate, keep, leave = np.split(w @ x + r @ h, 4)
        c = sigmoid(keep + peep[1] * c) * c + sigmoid(enter + peep[0] * c) * np.tanh(candidate)
        h = sigmoid(leave + peep[2] * c) * np.tanh(c)
        outputs.append(h := h if project is None else project @ h)
    return np.array(outputs)


def test_recurrences(configs):
    records = [RANDOM.normal(size=(n, 3)) for n in (3, 2)]
    builder = """BrainScriptNetworkBuilder = {
        x = Input {3}
        a = RecurrentLSTMLayer {2, goBackwards = true, init = 'uniform', initValueScale = 20} (x)
        b = RecurrentLSTMLayer {2, cellShape = 3, init = 'uniform', initValueScale = 20} (x)
        c = BS.RNNs.RecurrentLSTMP (2, x).h
        ahead = DelayLayer {T = -1} (x)
        sums = x + PastValue (0, sums)
    }"""
    small = [np.tile(drawn(1, 2, n) / 20, (4, 1)) for n in (3, 2)]
    ways = {
        "a": lambda x: lstm(x[::-1], drawn(1, 8, 3), drawn(2, 8, 2))[::-1],
        "b": lambda x: lstm(x, drawn(4, 12, 3), drawn(5, 12, 2), project=drawn(3, 2, 3)),
        "c": lambda x: lstm(x, *small, peep=[drawn(1, 2) / 20] * 3),
        "ahead": lambda x: np.vstack([x[1:], np.zeros(3)]),
        "sums": lambda x: x.cumsum(axis=0) + 0.1,
    }
    found = configs.compute(builder, records, ways)
    check(found, {name: np.vstack([way(x) for x in records]) for name, way in ways.items()})


def structure(experiment, output):
    """The ops that give a node, whatever they are called."""
    streams = Source(ReaderOptions(**experiment["reader"]), "float").declared()
    network = {key: experiment["network"].get(key, {}) for key in ("vars", "macros", "nodes")}
    graph, numbers = build_graph(NetworkOptions(**network), streams), {}

    def describe(name):
        node = graph[name]
        if node.op == "identity":
            return describe(node.inputs[0])
        if name in numbers:
            return numbers[name]
        numbers[name] = len(numbers)
        return (node.op, node.shape, dict(node.attrs), [describe(x) for x in node.inputs])

    return describe(output)


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_layers_and_macros_make_the_graph_that_single_ops_do(configs, stride):
    body = f"""Unit {{n, size, step, pad}} = Sequential (
            ConvolutionalLayer {{n, size, stride = step, pad = pad}} :
            BatchNormalizationLayer {{spatialRank = 2}})
        Twice (v, n) = Unit {{n, (1:3), (1:1), true}} (Unit {{n, (3:3), ({stride}:1), true}} (v))
        z = LinearLayer {{2}} (Unit {{2, (2:1), (1:2), false}} (Twice (x, 4)))"""
    text = configs.brainscript(body, "12:8:3")
    layered, spelled = (configs.convert(text, cntk_weights=w).experiment for w in (False, True))
    assert "Twice(v, n)" in layered["network"]["macros"]
    assert structure(layered, "ce") == structure(spelled, "ce")
