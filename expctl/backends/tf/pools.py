"""A traced function on threads of its own, whose kernels each keep to one of them.

TensorFlow's usual pool cuts every kernel among all threads, and cannot change after the first op.
A session has its own pools, so each function of a process can have the kind that suits it.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from expctl.backends.tf.private import session_callable
from expctl.backends.tf.sums import MERGING


class SideBySide:
    """Runs the independent kernels of a function side by side. It takes and gives NumPy arrays."""

    def __init__(self, concrete: Any, threads: int) -> None:
        with tf.Graph().as_default() as graph:
            specs, _ = concrete.structured_input_signature
            given = tf.nest.map_structure(
                lambda x: tf.compat.v1.placeholder(x.dtype, x.shape), specs
            )
            inputs, outputs = tf.nest.flatten(given), tf.nest.flatten(concrete(*given))
        config = tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=1,
            session_inter_op_thread_pool=[{"num_threads": threads, "global_name": f"{threads}"}],
            device_count={"GPU": 0},
            graph_options={"rewrite_options": {MERGING: "OFF"}},
        )
        session = tf.compat.v1.Session(graph=graph, config=config)
        self._call = session_callable(session, inputs, outputs)
        weakref.finalize(self, session.close)  # At exit too, while TensorFlow is still whole.

    def __call__(self, arguments: Sequence[Any]) -> Any:
        return self._call(*map(np.asarray, arguments))
