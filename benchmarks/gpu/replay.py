"""Runs the programs that `export.py` wrote beside this file, on JAX's first device.

Each is compared with its values on the CPU, and with itself after a second compilation. The
workloads are also timed beside PyTorch. The exit status is 1 if any program fails.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

# What `deterministic: true` and `precision: float` ask for, and room for PyTorch on the card.
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true"
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options

HERE = Path(__file__).parent
COLUMNS = ("program", "compiling, s", "off the CPU", "repeats", "samples/s", "PyTorch", "ratio")


def distance(found, expected):
    """The largest difference, as a share of the largest element or of 1. NaN counts as infinite."""
    if found.shape != expected.shape:
        return np.inf
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    differences = np.abs(found[found != expected] - expected[found != expected])
    return np.nan_to_num(differences, nan=np.inf, posinf=np.inf).max(initial=0) / scale


def best_seconds(run, budget):
    seconds = []
    while len(seconds) < 3 or sum(seconds) < budget:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def torch_rate(python, workload, device):
    """PyTorch's samples a second, or None if it cannot run."""
    kind = "cpu" if device.platform == "cpu" else "cuda"
    command = [python, HERE / "torch_side.py", workload, HERE / f"{workload}.npz", kind]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(f"{workload}, PyTorch:", *done.stderr.splitlines()[-1:], file=sys.stderr)
        return None
    return float(done.stdout)


def replay(name, device, args):
    """A row of the table, and whether the program passed."""
    facts = json.loads((HERE / f"{name}.json").read_text())
    inputs, expected = (
        [*np.load(HERE / f"{name}.{x}.npz").values()] for x in ("inputs", "outputs")
    )
    inputs, text = jax.device_put(inputs, device), (HERE / f"{name}.mlir").read_text()

    def compiled():
        program = get_backend().compile_and_load(text, [device], get_compile_options(1, 1))
        return lambda: jax.block_until_ready(program.execute(inputs))

    start = time.perf_counter()
    run = compiled()
    compiling = time.perf_counter() - start
    first, second = (
        [*map(np.asarray, each())] for each in (run, run if args.quick else compiled())
    )
    error = max(distance(*pair) for pair in zip(first, expected, strict=True))
    repeats = all(a.tobytes() == b.tobytes() for a, b in zip(first, second, strict=True))
    close = error <= facts["tolerance"]
    row = [
        f"{compiling:.1f}",
        f"{error:.0e}{'' if close else ' TOO FAR'}",
        "yes" if repeats else "NO",
    ]
    if "samples" in facts:
        rate = facts["samples"] / best_seconds(run, 0 if args.quick else 2)
        peer = torch_rate(args.torch, name, device)
        row += [f"{rate:,.0f}", *([f"{peer:,.0f}", f"{rate / peer:.2f}"] if peer else [])]
    return row, close and repeats


def show(cells):
    print("|", " | ".join([*cells, *[""] * (len(COLUMNS) - len(cells))]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help="default: all")
    parser.add_argument("--torch", metavar="PYTHON", default=sys.executable, help="has PyTorch")
    parser.add_argument("--quick", action="store_true", help="compile once, and time three calls")
    args = parser.parse_args()
    known = sorted(path.stem for path in HERE.glob("*.mlir"))
    if not known or set(args.programs) - set(known):
        parser.error(f"the programs in {HERE} are: {', '.join(known) or 'none'}")
    if not shutil.which(args.torch):
        parser.error(f"--torch: there is no program {args.torch}")
    jax.config.update("jax_enable_x64", True)
    device, failed = jax.devices()[0], []
    print(f"Device: {device.device_kind}. JAX {jax.__version__}.\n")
    show(COLUMNS)
    show(["---"] * len(COLUMNS))
    for name in args.programs or known:
        try:
            row, passed = replay(name, device, args)
        except jax.errors.JaxRuntimeError as error:
            print(f"{name}: {error}", file=sys.stderr)
            row, passed = ["FAILED"], False
        show([name, *row])
        failed += [] if passed else [name]
    if failed:
        sys.exit(f"\nFailed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
