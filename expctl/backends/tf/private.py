"""Every use of TensorFlow's private API, so that an upgrade has one file to check."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.framework import config


def is_deterministic() -> bool:
    return bool(config.is_op_determinism_enabled())


def set_deterministic(enabled: bool) -> None:
    """Turn determinism on or off. The public API can only turn it on."""
    (config.enable_op_determinism if enabled else config.disable_op_determinism)()


def never_inlined(function: Callable[..., Any]) -> Any:
    """The function as a graph of its own, which TensorFlow does not merge into its caller's."""
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})


def overwritten(x: tf.Tensor, first: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Under XLA, x with other rows from `first` on. The public way to that is a scatter."""
    corner = tf.stack([first, *[0] * (x.shape.rank - 1)])
    return tf.ensure_shape(xla.dynamic_update_slice(x, rows, corner), x.shape)


def call_flat(concrete: Any, arguments: Sequence[tf.Tensor]) -> Any:
    """Call a traced function. The public call matches arguments to specs, for milliseconds."""
    return concrete.inference_fn.call_flat(*arguments, *concrete.captured_inputs)


def session_callable(
    session: Any, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]
) -> Any:
    """The outputs as a function of the inputs. The public one checks each feed in Python."""
    feed, fetch = ([x.name for x in tensors] for tensors in (inputs, outputs))
    return session._make_callable_from_options(CallableOptions(feed=feed, fetch=fetch))


def replace_uses(old: tf.Tensor, new: tf.Tensor) -> None:
    """Make the ops that take one tensor take another."""
    for op in old.consumers():
        for index in [index for index, x in enumerate(op.inputs) if x is old]:
            op._update_input(index, new)


@contextmanager
def unordered() -> Iterator[None]:
    """A traced block whose ops wait only for their inputs.

    Otherwise those that can fail an assertion run one after another, as side effects do.
    """
    graph = tf.compat.v1.get_default_graph()
    earlier = len(graph.get_operations())
    yield
    for op in graph.get_operations()[earlier:]:
        if op.op_def.is_stateful:
            graph.experimental_acd_manager.run_independently(op)
