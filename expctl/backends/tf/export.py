"""From a model to a TensorFlow SavedModel."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from expctl.backends.signature import Signature, class_names, dims
from expctl.backends.tf.frame import Frame
from expctl.backends.tf.layouts.packed import Packed
from expctl.backends.tf.lowering import lower
from expctl.backends.tf.numerics import Numerics
from expctl.backends.tf.randomness import Seeds
from expctl.backends.tf.rewrites import prepare
from expctl.backends.tf.values import dense
from expctl.graph.model import Model
from expctl.graph.node import Node

Tensors = Mapping[str, tf.Tensor]


def save_saved_model(folder: Path, model: Model, outputs: Sequence[str]) -> None:
    """Write a SavedModel whose one signature is serving_default."""
    signature = Signature.of(model.graph, outputs)
    stages = prepare(model.graph, outputs, training=False)
    module = tf.Module()
    module.weights = {
        node.name: tf.Variable(model.tensors[node.name].astype(np.float32), trainable=False)
        for node in model.graph.needed(outputs)
        if node.is_stored
    }
    specs = [_spec(node) for node in signature.inputs]
    specs += [tf.TensorSpec([None], tf.int64, name) for name in signature.lengths_in]

    def serve(*arguments: tf.Tensor) -> Tensors:
        given = {spec.name: x for spec, x in zip(specs, arguments, strict=True)}
        return _compute(signature, stages, given, module.weights)

    function = tf.function(serve, input_signature=specs, autograph=False)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(module, str(folder), function, options)
    except tf.errors.OpError as error:
        raise OSError(error.message) from error
    if labels := class_names(model):
        (folder / "assets" / "labels.json").write_text(labels, encoding="utf-8")


def _spec(node: Node) -> tf.TensorSpec:
    return tf.TensorSpec(
        [n if isinstance(n, int) else None for n in dims(node)], tf.float32, node.name
    )


def _fresh_seeds(records: tf.Tensor | int) -> Seeds:
    """A served record has no place in a data set, so each call draws anew."""
    drawn = tf.random.uniform([records + 1], -(2**31), 2**31 - 1, tf.int32, seed=1)
    bits = tf.bitcast(drawn, tf.uint32)
    return Seeds(bits[1:], bits[0])


def _compute(
    signature: Signature, stages: Sequence[Sequence[Node]], given: Tensors, weights: Tensors
) -> Tensors:
    records = tf.shape(given[signature.inputs[0].name])[0] if signature.inputs else 1
    frame, steps = Frame(Numerics(tf.float32), records), {}
    if any(node.definition.random for stage in stages for node in stage):
        frame.scoring_seeds = _fresh_seeds(records)
    for name, node in signature.lengths_in.items():
        steps[node.axis] = tf.shape(given[node.name])[1]
        lengths = tf.clip_by_value(given[name], 0, tf.cast(steps[node.axis], tf.int64))
        frame.layouts[node.axis] = Packed(tf.cast(lengths, tf.int32))
    inputs = {
        x.name: frame.layouts[x.axis].unpadded(given[x.name]) if x.is_sequence else given[x.name]
        for x in signature.inputs
    }
    tensors = {name: tf.convert_to_tensor(variable) for name, variable in weights.items()}
    values = lower(stages, [y.name for y in signature.outputs], frame, inputs, tensors)
    results = {}
    for node in signature.outputs:
        y = dense(values[node.name])
        if node.is_sequence:
            layout = frame.layouts[node.axis]
            y = layout.padded(y, steps.get(node.axis, tf.maximum(layout.longest, 1)))
        results[node.name] = tf.ensure_shape(y if node.axis else y[0], _spec(node).shape)
    for name, node in signature.lengths_out.items():
        results[name] = tf.cast(frame.layouts[node.axis].lengths, tf.int64)
    return results
