"""Runs what `export.py` wrote on a GPU through JAX: python replay.py FOLDER"""

import os
import sys
from pathlib import Path

# What `deterministic: true` and `precision: float` ask of XLA.
os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true"
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options

jax.config.update("jax_enable_x64", True)


def replay(path, device):
    inputs, expected = (
        list(np.load(path.with_suffix(f".{x}.npz")).values()) for x in ("inputs", "outputs")
    )

    def run():
        program = get_backend().compile_and_load(
            path.read_text(), [device], get_compile_options(1, 1)
        )
        return [np.asarray(x) for x in program.execute([jax.device_put(x, device) for x in inputs])]

    first, second = run(), run()
    same = all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))
    pairs = zip(first, expected, strict=True)
    error = max(np.abs(a - b).max() / max(np.abs(b).max(), 1) for a, b in pairs)
    print(f"{path.stem}: off the CPU by {error:.1e}; {'repeats' if same else 'DOES NOT REPEAT'}")


if __name__ == "__main__":
    print(jax.devices()[0].device_kind, "JAX", jax.__version__)
    for step in sorted(Path(sys.argv[1]).glob("*.mlir")):
        replay(step, jax.devices()[0])
