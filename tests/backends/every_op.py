"""Two networks that between them use every op, and one chunk of training for either."""

from collections import namedtuple
from dataclasses import replace

import numpy as np

from expctl.backends.tf.optimizers.step import TrainingStep
from expctl.core.settings import Settings
from expctl.training.checkpoints.encoding import encoded
from expctl.training.chunking import ChunkReader
from expctl.training.epochs import EpochPlanner
from expctl.training.options import SgdOptions
from expctl.training.spec import TrainingSpec
from expctl.training.state import Control, StatePart, TrainingState
from tests.backends.computing import data_set, model_of, per_record, per_step
from tests.backends.families import BINARY, NORMALISERS, POSITIONS, REDUCTIONS, SIGNS, UNARY

FLAT = [
    *(
        f"{name}(p)"
        for name in (*UNARY, *NORMALISERS, *REDUCTIONS, *POSITIONS)
        if name != "negative"
    ),
    *(f"{name}(p, h)" for name in BINARY),
    *(f"(p {sign} h)" for sign in SIGNS),
    "leaky_relu(-h) + clip(h, 0, 0.5) + where(h > 0, p, h) + dropout(h, 0.3) + normalize(v)[0]",
    "transpose(pad(reshape(concat([h, p]), [2, 4]), [[0, 1], [1, 0]]))",
    "squeeze(expand_dims(h, 0)) + gather(h, argmax(p)) + one_hot(argmin(p), 4)",
    "einsum('fb,fbd->fd', piecewise_linear(v, 2), parameter([3, 2, 4])) * linear(h, 4)",
    "batch_norm(h) * layer_norm(h) + embedding(word, 4)",
    "cross_entropy_with_softmax(y, h) + classification_error(y, h, top_n=2)",
    "squared_error(y, h) + binary_cross_entropy(y, p) + cosine_similarity(p, h)",
    "binary_cross_entropy(y, p * 0.9) + sigmoid_cross_entropy(y, h) + huber(y, h)",
    "cross_entropy_with_softmax(y, h, smoothing=0.1, class_weights=balanced)",
    "max_pool(relu(batch_norm(c)), 2) + avg_pool(c, 2)",
    "max_pool(c, 3, stride=2, pad=true) + avg_pool(c, 3, stride=2, pad=[[1, 0], [1, 0]])",
    "global_avg_pool(local_response_norm(c))",
    "conv(c, 4, 2, dilation=2, groups=2)",
    "conv(c, 4, 3, stride=2, pad=true, groups=4)",
    "resize(group_norm(cutout(random_flip(random_crop(c, 1)), 2), 2), [12, 5])",
    "gelu(h) + gelu(p, true) + random_normal([4]) * random_uniform(h) * training()",
    "contrastive(h, partner(p)) + attention(c[0], c[1], 2, true, dropout=0.2, rotary=true)",
    "flatten(conv_transpose(c, 2, 3, stride=2, pad=true))",
]
SEQUENCES = [
    "sequence_sum(lstm(dropout(s, 0.2), 3)) + sequence_mean(gru(s, 3, reverse=true))",
    "first(sequence_reverse(s)) + last(sequence_softmax(s)) + sequence_max(batch_norm(s))",
    "sequence_sum(past_value(s, 2, h) * (is_first(s) + is_last(s) + sequence_position(s)))",
    "sequence_sum(sequence_slice(s, 1)) + sequence_sum(broadcast_as(h, s))",
    "sequence_sum(sequence_scatter(sequence_gather(s, keep), keep))",
    "sequence_sum(attention(s, s, heads=2, causal=true))",
    "sequence_sum(attention(s, s, 2, true, kv_heads=1, window=2, dropout=0.2, rotary=true))",
    "sequence_sum(conv1d(s, 2, 3, stride=2, pad=true))",
    "ctc(text, dense(s, 5)) + sequence_sum(edit_distance_error(text, s))",
    "sequence_sum(attend(s, embedding(text, 4), embedding(text, 4)) + future_value(s))",
    "sequence_sum(dense(embedding(rare, 2), 3) + embedding(bag, 3) + sequence_sum(bag)[:3])",
    "class_based_cross_entropy(y, h, parameter([4, 4]), p[:2], [0, 0, 1, 1])",
]
OPTIMIZERS = ("nesterov", "adagrad", "rmsprop", "fsadagrad", "adam", "adadelta")
Training = namedtuple("Training", "graph step state chunk")


def model_and_data(terms):
    random, count = np.random.default_rng(0), 20
    nodes = {"h": "dense(v, 4)", "p": "sigmoid(h)"}
    streams = {
        "v": per_record(random.normal(size=(count, 3))),
        "y": per_record(np.eye(4)[random.integers(4, size=count)], sparse=True),
    }
    if terms is FLAT:
        nodes["c"] = "conv(image, 4, 3, pad=true)"
        streams["image"] = per_record(random.normal(size=(count, 6, 6, 2)))
        streams["word"] = per_record(np.eye(70)[random.integers(70, size=count)], sparse=True)
    elif terms is SEQUENCES:
        nodes |= {"s": "dense(x, 4)", "keep": "x[0] > 0"}
        streams["x"] = per_step([random.normal(size=(3 + 5 * i % 8, 2)) for i in range(count)])
        text = [np.eye(4)[random.integers(4, size=1 + i % 2)] for i in range(count)]
        lengths = streams["x"][1].lengths
        rare = [np.eye(1100)[random.choice([0, 7, 8, 1099], size=n)] for n in lengths]
        streams["rare"] = per_step(rare, sparse=True)
        bags = [np.eye(70)[random.integers(70, size=(n, 3))].sum(1) for n in lengths]
        streams["bag"] = per_step(bags, sparse=True)
        streams["text"] = per_step(text, "words", sparse=True)
    nodes |= {f"t{i}": f"reduce_mean(sin({term}))" for i, term in enumerate(terms)}
    nodes["loss"] = " + ".join(f"t{i}" for i in range(len(terms)))
    data = data_set(**streams)
    model = model_of(nodes, data.streams, criterion="loss")
    statistics = {node.name: np.full(node.shape, 0.5) for node in model.graph.precomputed}
    return replace(model, tensors={**model.tensors, **statistics}), data


def training(terms, precision="float", **sgd):
    """A step, its first state and a chunk of three minibatches, of which the last is short."""
    size = 56 if terms is SEQUENCES else 8
    return first_chunk(*model_and_data(terms), precision, minibatch_size=size, **sgd)


def first_chunk(model, data, precision="float", bucket=False, **sgd):
    """A step, its first state and the chunk of a whole epoch."""
    options = SgdOptions(max_epochs=1, learning_rate=0.02, momentum=0.5, **sgd)
    spec = TrainingSpec(model, data, None, options, Settings(precision=precision), "model")
    spec = replace(spec, bucket=bucket)
    planner, step = EpochPlanner(spec), TrainingStep(model.graph, data, spec.step_spec)
    epoch = planner.epoch(0, Control())
    count = len(epoch.minibatches)
    chunk = ChunkReader(spec, planner, step).pack(epoch, planner.updates(epoch, 0, count), count)
    return Training(model.graph, step, step.first_state(model.tensors), chunk)


def trained(terms, precision="float", **sgd):
    _, step, state, chunk = training(terms, precision, **sgd)
    state, sums = step.run(state, chunk)
    return step, {"sums": sums, **encoded(TrainingState(state), StatePart.ALL)}


def assert_close(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(
            found[name], expected[name], tolerance, tolerance, err_msg=str(name)
        )


def with_every_rule():
    """`sgd` keys that give each optimiser, and each regulariser, some weights."""
    weights = ("h.W", "h.b", "c.W", "t*.scale", "t*.bias", "t*.embedding.W")
    learners = [{"parameters": w, "optimizer": o} for w, o in zip(weights, OPTIMIZERS, strict=True)]
    return {"learners": learners, "l1": 1e-4, "l2": 1e-3, "weight_decay": 0.01, "clip_threshold": 5}
