"""Two single-threaded ranks against one process, and the bytes that a step sends. Prints Markdown.

The workload is the convnet C at minibatch 256. The sides take turns, and each round gives one ratio
of the fastest epochs after the first. It needs two idle cores.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from data import write_data
from safetensors.numpy import load_file
from sides import expctl

from expctl.parallel.communicator import Communicator
from expctl.parallel.gradients import GradientSum

SIDES = {
    "one process": [],
    "2 ranks, 32 bits": ["ranks=2"],
    "2 ranks, 1 bit": ["ranks=2", "sgd.parallel.gradient_bits=1"],
}
APART = "2 processes apart"
COMMON = ["command=train", "cpu_threads=1", "device=cpu", "sgd.minibatch_size=256"]


class Counting(Communicator):
    """Rank 0 of two, whose peer echoes it. Counts the collectives and the bytes that leave."""

    size, collectives, sent = 2, 0, 0

    def _count(self, sent):
        self.collectives, self.sent = self.collectives + 1, self.sent + sent

    def sum(self, values):
        self._count(values.nbytes)
        return 2 * values

    def deal_bytes(self, parts, sizes):
        self._count(sizes[1])
        return np.tile(parts[: sizes[0]], (2, 1))

    def gather_bytes(self, own, sizes):
        self._count(own.nbytes)
        return np.concatenate([own, np.zeros(sizes[1], np.uint8)])


def traffic(model: Path, bits: int) -> str:
    weights, ranks = list(load_file(model).values()), Counting()
    summed = GradientSum([[w.shape for w in weights]], ranks, True, None)
    summed(0, np.concatenate(weights, axis=None), bits)
    return f"{ranks.collectives} | {ranks.sent:,}"


def rate(data: Path, model: Path, keys: list[str], epochs: int) -> float:
    keys = [*COMMON, *keys, f"sgd.max_epochs={epochs}", f"model_path={model}", "make_mode=false"]
    _, *steady = expctl(data, "C", *keys)[1]["results"][0]["epochs"]
    return max(epoch["samples"] / epoch["seconds"] for epoch in steady)


def apart(data: Path, model: Path, epochs: int) -> float:
    """The machine's own limit: two processes that never talk, at the pace of the slower."""

    def one(name: str) -> float:
        return rate(data, model.with_stem(name), ["sgd.minibatch_size=128"], epochs)

    with ThreadPoolExecutor(2) as pool:
        return 2 * min(pool.map(one, "ab"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that data.py has written")
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, model = options.data or Path(scratch), Path(scratch, "model.safetensors")
        if not options.data and "C" not in write_data(data, options.fashion, None):
            parser.error(f"Fashion-MNIST is not in {options.fashion}")
        rounds = [
            {name: rate(data, model, keys, options.epochs) for name, keys in SIDES.items()}
            | {APART: apart(data, model, options.epochs)}
            for _ in range(options.repeats)
        ]
        wire = dict(zip(SIDES, ["0 | 0", traffic(model, 32), traffic(model, 1)], strict=True))
    print("\n| | samples/s | ratio | collectives a step | bytes a rank sends |")
    print("|---|---|---|---|---|")
    wire[APART] = "0 | 0"
    for name in wire:
        ratios = [each[name] / each["one process"] for each in rounds]
        spread = f"**{median(ratios):.2f}×** ({min(ratios):.2f}–{max(ratios):.2f})"
        print(
            f"| {name} | {median(each[name] for each in rounds):,.0f} | {spread} | {wire[name]} |"
        )


if __name__ == "__main__":
    main()
