"""Builds tiny networks with CNTK 2.7 (Python 3.6), and records what CNTK computes with them.

usage: python make_models.py models.json.xz

For each network the result has `file`, the bytes that CNTK saved, in hexadecimal; and `inputs` and
`outputs`, which give a list of records for each name, where CNTK computed any.
Weights and inputs are random.
"""

import json
import lzma
import sys
import tempfile
import zlib

import cntk as C
import numpy as np
from cntk import layers as L
from cntk import sequence as S
from cntk.misc import convert_optimized_rnnstack
from scipy.sparse import csr_matrix, vstack

LENGTHS = {"defaultDynamicAxis": [4, 3, 6], "other": [2, 5, 3]}
KEPT_NAMES = ("z", "ce", "errs")
NETWORKS = {}


def network(name, build, *shapes, **kind):
    """`build` takes the inputs x, y, ...; `kind` has `steps`, `sparse` and `dtype`."""
    NETWORKS[name] = (build, shapes, kind)


def chain(*layers):
    return lambda x: L.Sequential(list(layers))(x)


def weights(*shape):
    return C.parameter(shape)


def residual(x):
    def stage(filters, size, stride=1):
        convolve = L.Convolution(size, filters, strides=stride, pad=True, bias=False)
        return convolve >> L.BatchNormalization(map_rank=1)

    h = C.relu(stage(3, (3, 3))(x))
    h = C.relu(stage(4, (3, 3))(C.relu(stage(4, (3, 3), 2)(h))) + stage(4, (1, 1), 2)(h))
    return L.Dense(3)(L.GlobalAveragePooling()(h))


def inception(x):
    left = L.Convolution2D((1, 1), 2, activation=C.relu)(x)
    right = L.MaxPooling((3, 3), pad=True)(L.Convolution2D((1, 3), 3, pad=True)(x))
    return L.Dense(2)(L.Dropout(0.3)(C.splice(left, right, axis=0)))


def grouped(x):
    return C.convolution(weights(4, 2, 3, 3), x, auto_padding=[False, True, True], groups=2)


def classifier(x, y):
    z = L.Dense(4, name="z")(L.Dense(5, activation=C.tanh, name="hidden")(x))
    labels = C.hardmax(y)
    error = C.classification_error(z, labels, name="errs")
    return [z, C.cross_entropy_with_softmax(z, labels, name="ce"), error]


def trained(x, y):
    """As a trainer's checkpoint holds it."""
    z = L.Dense(2, name="z")(x)
    loss, metric = C.reduce_sum(C.abs(z - y)), C.reduce_max(C.abs(z - y))
    return C.Trainer(z, (loss, metric), [C.sgd(z.parameters, 0.1)])


def bidirectional(cell):
    def build(x):
        h = L.Embedding(3)(x)
        both = [L.Recurrence(cell(2), go_backwards=back)(h) for back in (False, True)]
        return L.Dense(3)(C.splice(*both))

    return build


def encoder_decoder(x, y):
    h, c = L.Fold(L.LSTM(3), return_full_state=True)(x).outputs
    return L.Dense(2)(L.RecurrenceFrom(L.LSTM(3))(h, c, y))


def windowed_attention(x, y):
    attend = L.AttentionModel(2, attention_span=3, attention_axis=-3)
    return attend(L.Recurrence(L.GRU(2))(x), L.Recurrence(L.GRU(2))(y))


def by_hand(x):
    before = C.placeholder(shape=(3,), dynamic_axes=x.dynamic_axes)
    h = C.tanh(C.times(x, weights(4, 3)) + C.times(before, weights(3, 3)))
    return h.replace_placeholders({before: S.past_value(h, 0.1, 2).output})


def first_positive(x):
    return C.greater(C.slice(x, 0, 0, 1) + 9 * S.is_first(x), 0)


def scattered(x):
    chosen = first_positive(x)
    return S.scatter(2 * S.gather(x, chosen), chosen)


def shared(x, y):
    tower = L.Dense(3, activation=C.relu) >> L.Dense(2)
    return C.cosine_distance(tower(x), tower(y))


def cudnn_stack(op, layers, both):
    """CNTK runs these on a GPU only, so it converts them for the expected values."""

    def build(x):
        W = C.parameter((C.InferredDimension, 1), init=0.1)
        return C.optimized_rnnstack(x, W, 3, layers, both, op)

    return build


def layer_networks():
    image, conv = (2, 7, 6), L.Convolution
    relu, dense = L.Activation(C.relu), L.Dense
    network("mlp", lambda x: chain(dense(5, activation=C.relu), dense(3))(x / 255), 4)
    network(
        "mlp_double",
        lambda x: C.times(x, C.parameter((4, 2), dtype=np.float64)),
        4,
        dtype=np.float64,
    )
    network("mlp_steps", chain(dense(3), L.Dropout(0.5), C.softmax), 4, steps=True)
    network("classifier", classifier, 3, 4)
    network("shared", shared, 4, 4)
    network("dense_shapes", chain(dense((2, 3)), dense(4, map_rank=1), dense(2)), (3, 2))
    network("dense_rank", chain(dense(4, input_rank=2)), (2, 3, 2))
    network("norms", chain(dense(4), L.BatchNormalization(), L.LayerNormalization()), 3)
    network("stabilizer", chain(L.Stabilizer(), L.Label("mark"), dense(2)), 3)
    network("highway", lambda x: L.ResNetBlock(dense(3) >> relu)(x), 3)
    network("embedding", chain(L.Embedding(weights=np.eye(6, 2) + 1), dense(2)), 6, sparse=True)
    network("residual", residual, (2, 8, 7))
    network("inception", inception, image)
    network("conv_steps", chain(conv((2, 2), 2), L.Fold(L.RNNStep(2))), (1, 3, 3), steps=True)
    network("conv_image", chain(conv((3, 2), 3, pad=True), relu), image)
    network("conv_norm_all", chain(conv((3, 3), 2), L.BatchNormalization(), dense(2)), image)
    network("conv_flat", lambda x: dense(2)(conv((2, 2), 2)(C.reshape(x, (2, 3, 4)))), 24)
    network("conv_grey", chain(conv((3, 3), 2, reduction_rank=0, pad=True)), (5, 4))
    network("conv_one_map", chain(conv((3, 3), None)), image)
    network("conv_line", chain(L.Convolution1D(3, 4, strides=2), L.MaxPooling((2,))), (2, 9))
    network("conv_groups", grouped, (4, 4, 3))
    network("conv_half_padded", chain(conv((3, 3), 2, pad=(True, False))), image)
    network("conv_cube", chain(L.Convolution3D((2, 3, 2), 2, strides=2, pad=True)), (2, 4, 4, 3))
    network("pool_cube", chain(L.AveragePooling((2, 2, 2), strides=(1, 2, 1))), (2, 3, 4, 3))
    network("pool_global", chain(L.GlobalMaxPooling()), image)
    network("pool_grey", chain(L.MaxPooling((2, 2), strides=2)), (4, 6))
    network("pool_channels", lambda x: C.pooling(x, C.MAX_POOLING, (2, 1, 1), (2, 1, 1)), (4, 2, 3))
    network("unpool", lambda x: L.MaxUnpooling((2, 2), 2)(L.MaxPooling((2, 2), 2)(x), x), image)
    network("response_norm", lambda x: C.local_response_normalization(x, 1, 1, 0.2, 0.7), (4, 2, 3))


def window_networks():
    """Each size of window, with each stride, over odd and even sides."""

    def sweep(name, apply):
        sizes = [((k, 5 - k), (s, s)) for k in (1, 2, 3, 4) for s in (1, 2, 3)]
        network(name, lambda x: [apply(x, size, step) for size, step in sizes], (1, 5, 6))

    for pad in (False, True):
        end = "_padded" if pad else ""
        for name, layer in [("conv", L.Convolution), ("deconv", L.ConvolutionTranspose)]:
            sweep(name + end, lambda x, k, s, f=layer, p=pad: f(k, 1, strides=s, pad=p)(x))
        for name, layer in [("max_pool", L.MaxPooling), ("avg_pool", L.AveragePooling)]:
            sweep(name + end, lambda x, k, s, f=layer, p=pad: f(k, strides=s, pad=p)(x))
    for name, kind in [("max_pool_ceil", C.MAX_POOLING), ("avg_pool_ceil", C.AVG_POOLING)]:
        network(
            name, lambda x, f=kind: C.pooling(x, f, (4, 3), (2, 2), ceil_out_dim=True), (2, 7, 6)
        )
    sweep(
        "pool_with_zeros",
        lambda x, k, s: C.pooling(x, C.AVG_POOLING, k, s, [False, True, True], include_pad=True),
    )
    sized = L.ConvolutionTranspose2D((3, 4), 2, strides=2, pad=True, output_shape=(6, 8))
    network("deconv_line", chain(L.ConvolutionTranspose1D(3, 2, strides=2)), (2, 4))
    network("deconv_sized", chain(sized), (3, 3, 4))


def sequence_networks():
    def steps(name, build, *shapes, **kind):
        network(name, build, *(shapes or [4]), steps=True, **kind)

    steps("bilstm", bidirectional(L.LSTM), 7, sparse=True)
    steps("bigru", bidirectional(L.GRU), 7, sparse=True)
    steps("birnn", bidirectional(L.RNNStep))
    full = L.LSTM(2, cell_shape=3, use_peepholes=True, enable_self_stabilization=True)
    steps("lstm_full", chain(L.Recurrence(full, initial_state=0.1), L.BatchNormalization()))
    steps("lstm_stack", chain(L.Recurrence(L.LSTM(3)), L.Fold(L.LSTM(2)), L.Dense(2)))
    steps("learned_state", chain(L.Recurrence(L.GRU(2), initial_state=weights(2))))
    steps("fold_back", chain(L.Fold(L.GRU(2), go_backwards=True), C.softmax))
    steps("fold_plain", lambda x: [L.Fold(C.element_max)(x), L.Recurrence(C.plus)(x)])
    steps("unfold", lambda x: L.UnfoldFrom(L.Dense(4, activation=C.tanh))(S.last(x), x))
    steps("encoder_decoder", encoder_decoder, 4, 2, axes=True)
    steps("windowed_attention", windowed_attention, 4, 2, axes=True)
    steps("attention", lambda x, y: L.AttentionModel(2)(x, y), 4, 2, axes=True)
    steps("by_hand", by_hand)
    steps("delays", lambda x: C.splice(L.Delay(-1)(x), x, L.Delay(2, initial_state=0.5)(x)))
    steps("window", lambda x: list(L.PastValueWindow(5, axis=-2)(x).outputs))
    steps("text_conv", chain(L.Convolution(3, 2, sequential=True, pad=True), S.reduce_max))
    steps("text_conv_short", chain(L.Convolution(2, 2, sequential=True)))
    steps("step_conv", chain(L.SequentialConvolution(3, 2, pad=True)))
    steps("step_conv_strided", chain(L.SequentialConvolution((2, 2), 2, strides=(2, 1))), (2, 3))
    steps("ends", lambda x: [S.first(x), S.last(x), S.is_first(x), S.is_last(x)])
    steps("sums", lambda x: [S.reduce_sum(x), S.reduce_max(x), S.softmax(x)])
    steps("centred", lambda x: x - S.broadcast_as(S.reduce_sum(x), x))
    steps("slices", lambda x: [S.slice(x, 1, 0) + S.slice(x, 0, -1), S.slice(x, 1, 3)])
    steps("gathered", lambda x: [S.gather(x, first_positive(x)), S.where(first_positive(x))])
    steps("scattered", scattered)
    for op, layers, both in [("lstm", 2, True), ("rnnReLU", 2, False), ("rnnTanh", 1, True)]:
        steps("cudnn_" + op, cudnn_stack(op, layers, both))


def primitive_networks():
    def each(names, *arguments):
        return [getattr(C, name)(*arguments) for name in names.split()]

    plain = "negate sigmoid tanh relu exp floor ceil round abs reciprocal sin cos sinh cosh asinh "
    plain += "elu selu leaky_relu softplus softsign square stop_gradient tan zeros_like ones_like"
    binary = "plus minus element_times element_divide equal not_equal less less_equal greater "
    binary += "greater_equal log_add_exp element_max element_min"
    reductions = "reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_log_sum_exp "
    reductions += "reduce_l1 reduce_l2"
    cube = (2, 3, 4)
    network("unary", lambda x: each(plain, x), (2, 3))
    network("positive", lambda x: [*each("log sqrt", x * x), C.pow(x * x, 1.5), C.atanh(x / 9)], 3)
    network("binary", lambda x, y: each(binary, x, y), (2, 3), 3)
    network("choices", lambda x, y: [C.clip(x, -0.5, 0.3), C.element_select(C.relu(x), y, 2)], 3, 3)
    network("prelu", lambda x: [C.param_relu(weights(3), x), C.hard_sigmoid(x, 0.2, 0.5)], 3)
    network("softmaxes", lambda x: [*each("softmax hardmax log_softmax", x), C.softmax(x, 1)], cube)
    for name, axis in [("all", None), ("one", 1), ("two", (0, 2))]:
        network("reduce_" + name, lambda x, axis=axis: each(reductions, x, axis), cube)
    network("positions", lambda x: [C.argmax(x, 1), C.argmin(x, -1), C.argmax(x)], cube)
    network(
        "axes", lambda x: [C.transpose(x, (1, 2, 0)), C.swapaxes(x, 0, 1), C.flatten(x, 1)], cube
    )
    network("reshapes", lambda x: [C.reshape(x, (-1, 2)), C.reshape(x, (2, 2), 2, 3)], cube)
    network("units", lambda x: [C.squeeze(x), C.squeeze(x, 0), C.expand_dims(x, 1)], (1, 3, 1))
    network("parts", lambda x: [x[1], x[:, -2:, 1:3], C.slice(x, 2, 0, 4, 2)], cube)
    network("backwards", lambda x: C.slice(x, 1, 0, 3, -1), cube)
    network("joined", lambda x, y: [C.splice(x, y, axis=0), C.splice(y, y, axis=-2)], (2, 3), 3)
    network("padded", lambda x: [C.pad(x, [(0, 1), (2, 1)], mode, 2) for mode in range(3)], (3, 4))
    network("blocks", lambda x: [C.depth_to_space(x, 2), C.space_to_depth(x, 2)], (4, 2, 4))
    network("products", lambda x, y: [C.times(x, y), C.times(weights(4, 2), x)], (2, 3), (3, 2))
    network("transposed", lambda x: C.times_transpose(x, weights(2, 3)), 3)
    network(
        "lookup", lambda x: [C.gather(weights(3, 2), C.argmax(x)), C.one_hot(C.argmax(x), 3)], 3
    )
    network(
        "losses",
        lambda x, y: [C.squared_error(x, y), C.classification_error(x, C.hardmax(y))],
        4,
        4,
    )
    network("logistic", lambda x, y: C.binary_cross_entropy(C.sigmoid(x), C.greater(y, 0)), 3, 3)
    network("top", lambda x: list(C.top_k(x, 2).outputs), 4)


def random_input(label, shape, kind, random):
    """A variable, and three records for it."""
    options = {"name": label, "is_sparse": "sparse" in kind, "dtype": kind.get("dtype", np.float32)}
    axis = C.Axis("other") if label == "y" and "axes" in kind else C.Axis.default_dynamic_axis()
    if "steps" in kind:
        x = S.input_variable(shape, sequence_axis=axis, **options)
        counts = [(n,) for n in LENGTHS[axis.name]]
    else:
        x, counts = C.input_variable(shape, **options), [()] * 3
    if "sparse" in kind:
        return x, [np.eye(shape)[random.randint(shape, size=n)] for n in counts]
    return x, [random.normal(size=n + x.shape).round(3) for n in counts]


def fed(x, records):
    records = [np.asarray(value, x.dtype) for value in records]
    if x.is_sparse:
        records = [csr_matrix(np.atleast_2d(value)) for value in records]
    if len(x.dynamic_axes) > 1:
        return records
    return vstack(records) if x.is_sparse else np.stack(records)


def random_model(built, random):
    built = built if isinstance(built, list) else [built]
    outputs = [f if f.name in KEPT_NAMES else C.alias(f, f"out{i}") for i, f in enumerate(built)]
    model = C.combine(outputs) if len(outputs) > 1 else outputs[0]
    for p in model.parameters:
        p.value = np.asarray(random.normal(0, 0.6, p.shape).round(2), p.dtype)
    for p in model.constants:
        if p.name.startswith("aggregate_"):
            p.value = np.asarray(random.uniform(0.5, 2, p.shape).round(2), p.dtype)
    return model


def listed(records):
    short = np.vectorize(lambda number: float(f"{number:.6g}"), otypes=[float])
    return [short(value).tolist() for value in records]


def record(name):
    build, shapes, kind = NETWORKS[name]
    random = np.random.RandomState(zlib.crc32(name.encode()))
    inputs = [random_input("xy"[i], shape, kind, random) for i, shape in enumerate(shapes)]
    feed = {x.name: records for x, records in inputs}
    with tempfile.NamedTemporaryFile() as file:
        random_model(build(*(x for x, _ in inputs)), random).save(file.name)
        saved, model = np.fromfile(file.name, np.uint8), C.load_model(file.name)
    names = [output.name for output in model.outputs]
    if name.startswith("cudnn"):
        model = convert_optimized_rnnstack(model)
    values = model.eval({x: fed(x, feed[x.name]) for x in model.arguments})
    values = values if isinstance(values, dict) else {model.output: values}
    return {
        "file": saved.tobytes().hex(),
        "inputs": {label: listed(records) for label, records in feed.items()},
        "outputs": {names[i]: listed(values[y]) for i, y in enumerate(model.outputs)},
    }


def gpu_only():
    """Files alone, since CNTK cannot compute these on a CPU."""
    x, steps = C.input_variable((2, 7, 6), name="x"), S.input_variable(4, name="x")
    dilated = L.Convolution2D((3, 2), 2, dilation=(2, 3), bias=False)(x)
    files = {}
    for name, built in [("dilated", dilated), ("cudnn_gru", cudnn_stack("gru", 1, False)(steps))]:
        with tempfile.NamedTemporaryFile() as file:
            random_model(built, np.random.RandomState(1)).save(file.name)
            files[name] = np.fromfile(file.name, np.uint8).tobytes().hex()
    return files


def checkpoint():
    trainer = trained(C.input_variable(3, name="x"), C.input_variable(2, name="y"))
    with tempfile.TemporaryDirectory() as folder:
        trainer.save_checkpoint(f"{folder}/model")
        files = [np.fromfile(f"{folder}/{name}", np.uint8) for name in ("model", "model.ckp")]
    return {"checkpoint": files[0].tobytes().hex(), "trainer_state": files[1].tobytes().hex()}


if __name__ == "__main__":
    for define in (layer_networks, window_networks, sequence_networks, primitive_networks):
        define()
    recorded = {name: record(name) for name in NETWORKS}
    recorded.update({name: {"file": file} for name, file in {**checkpoint(), **gpu_only()}.items()})
    with lzma.open(sys.argv[1], "wt") as archive:
        json.dump(recorded, archive, separators=(",", ":"))
