"""Ops reach other steps only through their layout, so another order of rows changes nothing."""

import numpy as np
import tensorflow as tf

from expctl.backends.tf.frame import Frame, Training
from expctl.backends.tf.layouts.packed import Packed
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.rewrites import prepare
from expctl.backends.tf.values import dense
from expctl.core.streams import Stream
from tests.backends.computing import model_of
from tests.backends.every_op import SEQUENCES


class Mirrored(Packed):
    """The last step of the last record comes first."""

    def __init__(self, lengths):
        super().__init__(lengths)
        self._packed = Packed(lengths)
        self.record, self.position = self._packed.record[::-1], self._packed.position[::-1]

    def row(self, record, position):
        return self.row_count - 1 - self._packed.row(record, position)

    def count_before(self, counts):
        return self._packed.count_before(counts[::-1])[::-1]


def test_every_sequence_op_gives_the_same_in_another_layout():
    random = np.random.default_rng(0)
    lengths = {"steps": [5, 3, 6], "words": [2, 1, 2]}
    given = {
        "x": random.normal(size=(3, 6, 2)),
        "text": np.eye(4)[[[0, 1], [2, 2], [3, 3]]],
        "rare": random.normal(size=(3, 6, 5)),
        "bag": random.normal(size=(3, 6, 5)),
        "v": random.normal(size=(3, 3)),
        "y": np.eye(4)[:3],
    }
    axes = {"x": "steps", "rare": "steps", "bag": "steps", "text": "words"}
    streams = {name: Stream(x.shape[-1:], axis=axes.get(name)) for name, x in given.items()}
    nodes = {"h": "dense(v, 4)", "p": "sigmoid(h)", "s": "dense(x, 4)", "keep": "x[0] > 0"}
    terms = {f"t{number}": term for number, term in enumerate(SEQUENCES)}
    terms["collapsed"] = "sequence_sum(edit_distance_error(text, s, collapse=true, ignore=0))"
    model = model_of(nodes | terms, streams)
    stages = prepare(model.graph, list(terms), training=True)

    def computed(kind):
        frame = Frame(
            Numerics(tf.float64), 3, {a: kind(tf.constant(n)) for a, n in lengths.items()}
        )
        keys = tf.constant([1, 2, 3], tf.uint32)
        frame.training = Training(keys, keys[0], tf.constant(0, tf.float64))
        inputs = {name: tf.constant(x) for name, x in given.items()}
        inputs |= {name: frame.layouts[axis].unpadded(inputs[name]) for name, axis in axes.items()}
        found = lower(stages, list(terms), frame, inputs, model.tensors)
        return {name: dense(x) for name, x in found.items()}

    packed, mirrored = (tf.function(computed, autograph=False)(x) for x in (Packed, Mirrored))
    for name, term in terms.items():
        np.testing.assert_allclose(mirrored[name], packed[name], atol=1e-10, err_msg=term)
