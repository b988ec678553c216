"""Each op gives in onnxruntime what it gives in `write`, whatever the padding holds."""

import numpy as np
import pytest

from expctl.backends.onnx.export import to_onnx
from expctl.backends.onnx.site import TRANSLATIONS
from expctl.core.streams import Stream
from expctl.graph.functions import OPS
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model, save_model
from expctl.graph.options import NetworkOptions
from tests.backends.exported import onnx_runner, onnx_samples, written
from tests.backends.families import BINARY, NORMALISERS, POSITIONS, REDUCTIONS, SIGNS, UNARY

STREAMS = {
    "v": Stream((4,)),
    "m": Stream((3, 4)),
    "image": Stream((7, 6, 4)),
    "s": Stream((4,), axis="steps"),
    "frames": Stream((4, 3, 2), axis="steps"),
    "t": Stream((4,), axis="other"),
}
LENGTHS = {"steps": [3, 1, 5], "other": [2, 4, 1]}
POSITIVE = ("log", "sqrt")

FAMILIES = {
    "elementwise": [
        *(f"{op}({'abs(s)' if op in POSITIVE else 's'})" for op in UNARY if op != "negative"),
        *(f"{op}(m, s)" for op in BINARY),
        *(f"ceil(abs(m)) {sign} ceil(abs(s))" for sign in SIGNS),
        "-v * constant([1, 2, 3, 4]) + reduce_sum(s)",
        "leaky_relu(m, 0.2) + clip(m, -0.5, v) + where(relu(s), m, 7) + dropout(v, 0.5)",
        "batch_norm(frames) + batch_norm(frames, spatial=false)",
        "layer_norm(m) + gelu(s)",
        "(random_uniform([2]) < 1) + (random_uniform(s[0]) >= 0)",
    ],
    "axes": [
        *(f"{op}(m + s, axis={axis})" for op in NORMALISERS for axis in (0, -1)),
        *(f"{op}(m{more})" for op in (*REDUCTIONS, *POSITIONS) for more in ("", ", 0, true")),
        "reduce_max(frames, axis=[0, -1]) + reduce_sum(reduce_sum(v))",
        "argmax(frames, axis=1) + argmin(v, keepdims=true)",
    ],
    "shapes": [
        "m @ parameter([4, 2, 3])",
        "s @ transpose(m)",
        "einsum('ij,j->ji', m, s) + einsum('ii', m[:, 1:])",
        "einsum('a,bac->ca', v, parameter([2, 4, 3]))",
        "linear(frames, 5)",
        "parameter([2, 3]) @ m + s @ v",
        "reshape(frames, [-1, 4]) + flatten(squeeze(expand_dims(s, 0)))",
        "transpose(frames, [2, 0, -2])",
        "concat([s, v, constant([1.5])]) + concat([m, m], axis=0)[4, 0]",
        "frames[-1, ::-1, :1] + m[1:, ::2][0] + s[3:0:-2]",
        "pad(frames, [[0, 1], [2, 0], [1, 1]])",
        "one_hot(2 * sigmoid(3 * s), 3)",
        "gather(parameter([3, 2]), 2 * sigmoid(3 * s))",
        "gather(m, 2 * sigmoid(3 * s))",
        "gather(parameter([3, 2]), sequence_position(sequence_slice(s, -3)))",
    ],
    "images": [
        "conv(image, 3, [3, 2]) + conv(image, 3, 2, pad=[[0, 0], [1, 0]], dilation=2)",
        "conv(image, 6, [2, 3], stride=[3, 2], pad=true, groups=2)",
        "conv(frames, 2, 3, pad=true)",
        "conv_transpose(image, 2, [3, 2], stride=2)",
        "conv_transpose(image, 2, [4, 2], stride=3, pad=true)",
        "conv_transpose(frames, 2, 3, stride=2, pad=[[1, 0], [0, 2]])",
        *(f"{op}(image, 3, 2, pad=true)" for op in ("max_pool", "avg_pool")),
        *(f"{op}(frames, 2, pad=[[1, 1], [1, 0]])" for op in ("max_pool", "avg_pool")),
        "global_avg_pool(frames)",
        "resize(frames, [5, 2])",
        "local_response_norm(image, 1, 2, 0.5, 0.6)",
    ],
    "criteria": [
        "cross_entropy_with_softmax(softmax(v), s)",
        "cross_entropy_with_softmax(hardmax(m), 2 * m)",
        "classification_error(hardmax(v), s)",
        "classification_error(hardmax(m), ceil(m * v), top_n=2)",
        "squared_error(m, s) + squared_error(expand_dims(v, 1), s)",
        "binary_cross_entropy(v > 0, softmax(s))",
        "cosine_similarity(s, v) + cosine_similarity(0 * v, s)",
    ],
    "sequences": [
        "past_value(s, 2, initial=v) + future_value(s, initial=0.5)",
        "is_first(s) + 2 * is_last(s) + 4 * sequence_position(s)",
        *(f"{op}(frames)" for op in ("first", "last", "sequence_reverse", "sequence_softmax")),
        *(f"sequence_{op}(frames)" for op in ("sum", "mean", "max")),
        *(f"{op}(sequence_slice(s, 1))" for op in ("first", "last", "sequence_max")),
        *(f"sequence_slice(s, {bounds})" for bounds in ("1", "0, -1", "-2", "1, 3", "9")),
        "broadcast_as(m, s) + broadcast_as(3, s)",
        "sequence_gather(frames, chosen)",
        "sequence_gather(v, chosen)",
        "conv1d(s, 2, 3, stride=2)",
        "sequence_scatter(2 * sequence_gather(s, chosen), chosen)",
        "attention(s, s, heads=2, causal=true) + attention(s, t) + attention(v, t, heads=2)",
    ],
    "loops": [
        "concat([lstm(s, 3), gru(s, 2, reverse=true), rnn(s, 4, initial=last(t))])",
        "ahead",
        "decoder",
        "looking_up",
        "sequence_mean(rnn(sequence_slice(s, 1), 2))",
    ],
}
HELPERS = {
    "chosen": "s[0] > 0",
    "ahead": "tanh(s + future_value(ahead, 2, initial=v)) + is_last(future_value(ahead))",
    "looking_up": "s + gather(transpose(m), argmax(past_value(looking_up, shape=[4])))[0]",
    "decoder": "tanh(s + attend(past_value(decoder, shape=[4]), t, t) + is_first(s) * v)",
}


def model_of(expressions):
    nodes = {f"y{i}": text for i, text in enumerate(expressions)}
    graph = build_graph(NetworkOptions(nodes=nodes | HELPERS, outputs=list(nodes)), STREAMS)
    random = np.random.default_rng(1)
    tensors = {node.name: random.uniform(-1, 1, node.shape) for node in graph.stored}
    tensors |= {name: array + 2 for name, array in tensors.items() if name.endswith("variance")}
    return Model(graph, tensors, {name: STREAMS[name] for name in STREAMS if name in graph})


@pytest.mark.parametrize("family", FAMILIES)
def test_onnxruntime_agrees_with_write(cli, family):
    model, random = model_of(FAMILIES[family]), np.random.default_rng(2)
    save_model("model.safetensors", model)
    records = {
        name: [random.normal(size=(n, *stream.shape)) for n in LENGTHS.get(stream.axis, [1] * 3)]
        for name, stream in STREAMS.items()
    }
    outputs = model.graph.outputs
    expected = written(cli, "model.safetensors", model.graph, outputs, records)
    found = onnx_samples(model, outputs, records)
    for name, text in zip(outputs, FAMILIES[family], strict=True):
        assert np.isfinite(expected[name]).all(), text
        np.testing.assert_allclose(
            found[name], expected[name], 1e-4, 1e-5, err_msg=text, strict=True
        )


def test_every_op_is_compared_or_is_known_to_have_no_translation():
    graphs = [model_of(expressions).graph for expressions in FAMILIES.values()]
    assert {node.op for graph in graphs for node in graph.needed(graph.outputs)} >= (
        TRANSLATIONS.keys() - {"pick"}
    ), "which is a part of resize"
    computed = {n for n, op in OPS.items() if not (op.stored or op.is_composed or op.training_only)}
    missing = computed - TRANSLATIONS.keys() - {"input", "dropout_mask"}
    assert missing == {"ctc", "edit_distance_error", "class_based_cross_entropy", "contrastive"}


def test_no_constant_is_left_unused():
    graph = to_onnx(model_of(["batch_norm(v)"]), ["y0"]).graph
    assert {x.name for x in graph.initializer} <= {x for node in graph.node for x in node.input}


def test_lengths_default_to_the_whole_time_axis():
    run = onnx_runner(to_onnx(model_of(["sequence_sum(s)"]), ["y0"]).SerializeToString())
    for shape in [(1, 2, 4), (5, 3, 4)]:
        s = np.random.default_rng(3).random(shape, np.float32)
        np.testing.assert_allclose(run({"s": s})["y0"], s.sum(axis=1), 1e-6)


def test_an_output_may_be_an_input_or_need_no_data():
    model = model_of(["2 * parameter([2])", "v"])
    run = onnx_runner(to_onnx(model, ["y0", "v"]).SerializeToString())
    found = run({"v": np.ones((2, 4), np.float32)})
    np.testing.assert_allclose(found["y0"], 2 * model.tensors["y0.parameter"], 1e-6)
    assert found["v"].tolist() == [[1] * 4] * 2
