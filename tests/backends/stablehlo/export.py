"""Writes the training steps that a GPU would get as StableHLO, with their results on the CPU.

    python -m tests.backends.stablehlo.export FOLDER

`replay.py` runs them on a machine that has a GPU and JAX, but not TensorFlow.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from expctl.backends.tf import numerics, strategy, tracing
from tests.backends.every_op import FLAT, training, with_every_rule

tf = tracing.tf
STEPS = {
    "double_every_rule": ("double", None, with_every_rule()),
    "float": ("float", None, {}),
    "float_accumulate": ("float", None, {"accumulate": 3}),
    "mixed_bfloat16": ("mixed", tf.bfloat16, {}),
    "mixed_float16": ("mixed", tf.float16, {}),
}


def export(folder, name, precision, half, sgd):
    with (
        patch.object(strategy, "on_gpu", lambda: True),
        patch.object(numerics, "half_type", lambda: half),
    ):
        _, compiled, state, chunk = training(FLAT, precision, **sgd)
        structure = (state, chunk.tensors)

        @tf.function(jit_compile=True, autograph=False)
        def step(*flat):
            arguments = tf.nest.pack_sequence_as(structure, flat)
            return tf.nest.flatten(compiled._run(chunk.capacity, *arguments))

        inputs = [tf.convert_to_tensor(x) for x in tf.nest.flatten(structure)]
        (folder / f"{name}.mlir").write_text(
            step.experimental_get_compiler_ir(*inputs)("stablehlo")
        )
        np.savez(folder / f"{name}.inputs.npz", *inputs)
        np.savez(folder / f"{name}.outputs.npz", *step(*inputs))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    tf.config.experimental.enable_op_determinism()
    tf.random.set_seed(0)  # TensorFlow draws a number to find its device.
    for step_name, settings in STEPS.items():
        export(target, step_name, *settings)
