"""Makes the backend choose and trace what it would for a GPU, and run that on the CPU."""

import re
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from unittest.mock import patch

from expctl.backends.tf import devices
from expctl.backends.tf.private import call_flat
from expctl.backends.tf.tracing import Traced

tf = devices.tf
NOT_ON_THE_DEVICE = {"custom_call", "infeed", "outfeed", "send", "recv"}
SERIAL = {"scatter", "select_and_scatter"}


@dataclass
class Program:
    """A traced function with one set of shapes, and the flat values of its first call."""

    concrete: object
    inputs: list
    outputs: list
    calls: int = 0

    @property
    def is_compiled(self):
        return self.concrete.function_def.attr["_XlaMustCompile"].b

    @cached_property
    def stablehlo(self):
        tf.random.set_seed(0)  # TensorFlow draws a number to find the program's device.
        whole = tf.function(
            lambda *flat: call_flat(self.concrete, flat), autograph=False, jit_compile=True
        )
        return whole.experimental_get_compiler_ir(*self.inputs)("stablehlo")


@contextmanager
def as_on_gpu(capability=(9, 0)):
    """Gives a list that grows by each program that is run."""
    programs, known, run = [], {}, Traced._run

    def recorded(traced, arguments):
        results, flat = run(traced, arguments), tf.nest.flatten(arguments)
        inputs = [tf.convert_to_tensor(x) for x in flat]
        shapes = [tuple(x.shape) for x in inputs]
        if (key := (traced, *shapes)) not in known:
            known[key] = Program(traced.concrete, inputs, tf.nest.flatten(results))
            programs.append(known[key])
        known[key].calls += 1
        return results

    def configured(*arguments):
        with patch.object(tf.config, "get_visible_devices", visible):
            return configure(*arguments)

    configure, visible = devices.configure, tf.config.get_visible_devices
    details = {"compute_capability": capability}
    with (
        patch.object(tf.config, "get_visible_devices", lambda _kind: ["a GPU"]),
        patch.object(tf.config.experimental, "get_device_details", lambda _gpu: details),
        patch.object(devices, "device_name", lambda: "/CPU:0"),
        patch.object(devices, "configure", configured),
        patch.object(Traced, "_run", recorded),
    ):
        yield programs


def assert_suits_a_gpu(program):
    assert program.is_compiled
    ops = set(re.findall(r"stablehlo\.(\w+)", program.stablehlo))
    unfit = ops & (NOT_ON_THE_DEVICE | SERIAL)
    assert ops and not unfit, unfit
    assert not re.search(r"tensor<[\dx]*\?", program.stablehlo), "a shape is not fixed"
    # XLA leaves out an argument that it takes as a constant, and compiles again for each value.
    (signature,) = re.findall(r"func.func (?:public )?@main\((.*)", program.stablehlo)
    assert len(re.findall(r"%arg\d+:", signature)) == len(program.inputs)
