"""Writes the programs that a GPU would get as StableHLO, with their values on the CPU.

The folder is all that `replay.py` needs, on a machine that has JAX but need not have TensorFlow.
With --jax, it is replayed at once. `make gpu-programs` runs this.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np

import expctl
from benchmarks.data import _sequences, _text
from expctl.backends.tf import devices
from expctl.core.settings import Settings
from expctl.evaluation.scoring import Evaluation
from tests.backends.as_on_gpu import as_on_gpu, assert_suits_a_gpu
from tests.backends.every_op import FLAT, SEQUENCES, model_and_data, trained, with_every_rule
from tests.evaluation.generation.test_stepping import assert_steps_as_written

HERE = Path(__file__).parent
NEW, OLD = (9, 0), (7, 5)
"""Compute capabilities, of which the second has no bfloat16."""
DOUBLE, FLOAT, MIXED = 1e-8, 2e-3, 5e-2
"""How far a result may be from the CPU's, as a share of its largest element or of 1."""


def one_update(precision):
    """Some of these ops have poles, so after a long step rounding would decide the result."""
    trained(FLAT, precision, accumulate=3, clip_threshold=1)


def scored():
    model, data = model_and_data(SEQUENCES)
    Evaluation("double").score(model, data, [f"t{number}" for number in range(len(SEQUENCES))])


# Name: what runs the programs, the capability, the tolerance.
CHECKS = {
    "flat-double": (lambda: trained(FLAT, "double", **with_every_rule()), NEW, DOUBLE),
    "flat-float": (partial(one_update, "float"), NEW, FLOAT),
    "flat-bfloat16": (partial(one_update, "mixed"), NEW, MIXED),
    "flat-float16": (partial(one_update, "mixed"), OLD, MIXED),
    "sequences-double": (partial(trained, SEQUENCES, "double"), NEW, DOUBLE),
    "sequences-bfloat16": (partial(trained, SEQUENCES, "mixed"), NEW, MIXED),
    "scoring": (scored, NEW, DOUBLE),
    "generation": (lambda: assert_steps_as_written(0, "led", nullcontext()), NEW, DOUBLE),
}


def pictures(count, shape):
    random = np.random.default_rng(0)
    return {"x": random.random((count, *shape), np.float32), "y": np.arange(count) % 10}


def sentences():
    random = np.random.default_rng(0)
    lengths = random.lognormal(2.5, 0.35, 400).clip(3, 48).astype(int)
    words = random.integers(943, size=lengths.sum(), dtype=np.int32)
    return _sequences(lengths, x=(words, 943), y=(words % 129, 129))


# Made-up data in the shapes of `make bench`, and only about a chunk of it.
WORKLOADS = {
    "B": partial(pictures, 4096, [784]),
    "C": partial(pictures, 1024, [28, 28, 1]),
    "D": sentences,
    "E": partial(pictures, 256, [28, 28, 1]),
    "T": partial(_text, 60),
}


def train(folder, workload):
    """One epoch, as `expctl` runs it. Gives its samples."""
    np.savez(folder / f"{workload}.npz", **WORKLOADS[workload]())
    with tempfile.TemporaryDirectory() as scratch:
        keys = {"vars.data": folder, "run_dir": f"{scratch}/run", "device": "cpu"}
        keys |= {"command": "train", "sgd.max_epochs": 1}
        run = expctl.run(HERE.parent / "workloads" / f"{workload}.yaml", keys, quiet=True)
    return run["train"].epochs[0].samples


def write(folder, name, program, **facts):
    assert_suits_a_gpu(program)
    assert not any(np.isnan(x).any() for x in program.outputs), (
        f"{name} gives no numbers to compare"
    )
    (folder / f"{name}.mlir").write_text(program.stablehlo)
    (folder / f"{name}.json").write_text(json.dumps(facts))
    np.savez(folder / f"{name}.inputs.npz", *program.inputs)
    np.savez(folder / f"{name}.outputs.npz", *program.outputs)
    print("wrote", name, flush=True)


def export(folder, name):
    if name in WORKLOADS:
        with as_on_gpu() as programs:
            samples = train(folder, name)
        program = max(programs, key=lambda each: len(each.inputs))
        assert program.calls == 1, "the epoch must be one chunk, for its samples to be the chunk's"
        write(folder, name, program, tolerance=FLOAT, samples=samples)
        return
    run, capability, tolerance = CHECKS[name]
    with as_on_gpu(capability) as programs:
        run()
    programs = [program for program in programs if program.is_compiled]
    for number, program in enumerate(programs, 1):
        write(folder, f"{name}-{number}" if programs[1:] else name, program, tolerance=tolerance)


def main():
    names = [*CHECKS, *WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--jax", metavar="PYTHON", help="an interpreter that has JAX")
    parser.add_argument("--torch", metavar="PYTHON", help="one that has PyTorch, if it is another")
    args = parser.parse_args()
    folder = args.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    peers = [HERE.parent / "peers" / name for name in ("common.py", "torch_peer.py")]
    for script in (HERE / "replay.py", HERE / "torch_side.py", *peers):
        shutil.copy(script, folder)
    devices.configure(Settings(device="cpu"), expctl.backends.thread_count(0, 1), 0)
    for name in args.only:
        export(folder, name)
    if args.jax:
        torch = ["--torch", args.torch] if args.torch else []
        sys.exit(subprocess.run([args.jax, folder / "replay.py", *torch]).returncode)
    print(f"Copy {folder} to a machine with a GPU and JAX, and there run its replay.py.")


if __name__ == "__main__":
    main()
