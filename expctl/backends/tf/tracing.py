"""Traced functions: shared between equal graphs, timed, and with errors that users can act on."""

import re
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from expctl.backends.advice import SMALLER_MINIBATCH
from expctl.backends.tf import devices, scatters
from expctl.backends.tf.pools import SideBySide
from expctl.backends.tf.private import call_flat, never_inlined
from expctl.core.errors import ExpctlError
from expctl.core.timing import Phase, spending
from expctl.graph.node import Node

_KEPT = 32
_TOO_MANY_AXES = re.compile(
    r"Input dims must be <=.*|.* up to \d input dim.*|Broadcast between .*|Only ranks up to.*"
)
_traced: OrderedDict[Hashable, "Traced"] = OrderedDict()


def structure(stages: Iterable[Sequence[Node]]) -> Hashable:
    """All that a traced function takes from a graph; first values, for one, are not part of it."""
    return tuple(
        (n.name, n.op, n.inputs, repr(n.attrs), n.shape, n.axis) for stage in stages for n in stage
    )


def apart(function: Callable[..., Any]) -> Any:
    """The function as a graph of its own, and not as a part of the loop that calls it.

    TensorFlow visits the ops of a loop in an order that differs between processes, and gives a
    pooling's gradient oneDNN's kernel only if it came to the pooling first. The other kernel is
    ten times slower.
    """
    return never_inlined(function)


class Traced:
    def __init__(
        self,
        function: Callable[..., Any],
        specs: Any,
        xla: bool,
        phase: Phase,
        side_by_side: bool = False,
    ) -> None:
        with spending("compiling"), scatters.avoided(xla and devices.on_gpu()):
            traced = tf.function(function, autograph=False, jit_compile=xla)
            self.concrete = traced.get_concrete_function(*specs)
            self._own = SideBySide(self.concrete, devices.cpu_threads()) if side_by_side else None
        self._phase: Phase = phase
        self._called = False

    def __call__(self, *arguments: Any) -> Any:
        # TensorFlow optimises and compiles a function in its first call.
        phase, self._called = self._phase if self._called else "compiling", True
        try:
            with spending(phase), tf.device(devices.device_name()):
                return self._run(arguments)
        except tf.errors.OpError as error:
            if explanation := _explained(error):
                raise ExpctlError(explanation) from error
            raise

    def _run(self, arguments: Any) -> Any:
        flat = tf.nest.flatten(arguments)
        if self._own:
            results = self._own(flat)
        else:
            flat = [x if isinstance(x, tf.Tensor) else tf.constant(x) for x in flat]
            results = call_flat(self.concrete, flat)
        return tf.nest.pack_sequence_as(self.concrete.structured_outputs, results)


def _explained(error: tf.errors.OpError) -> str | None:
    if isinstance(error, tf.errors.ResourceExhaustedError):
        return f"The device ran out of memory. {SMALLER_MINIBATCH}"
    if ours := re.search("<<(.+?)>>", error.message):
        return ours[1].replace("] [", " ").strip()  # TensorFlow brackets each part.
    if isinstance(error, tf.errors.UnimplementedError) and "determinis" in error.message.lower():
        return (
            "This network needs a kernel that does not repeat bit for bit on this device. "
            "Set deterministic=false, or device=cpu."
        )
    if limit := _TOO_MANY_AXES.search(error.message):
        return (
            "A node has more axes than TensorFlow's kernel for it takes; reshape its input to "
            f"merge some. TensorFlow, which also counts the minibatch as an axis, says: {limit[0]}"
        )
    return None


def traced(
    key: Hashable,
    function: Callable[..., Any],
    specs: Any,
    *,
    xla: bool,
    phase: Phase,
    side_by_side: bool = False,
) -> Traced:
    """The function traced for these specs, or an earlier one that had the same key."""
    key = key, devices.on_gpu()
    _traced[key] = (
        _traced.pop(key) if key in _traced else Traced(function, specs, xla, phase, side_by_side)
    )
    if len(_traced) > _KEPT:
        _traced.popitem(last=False)
    return _traced[key]
