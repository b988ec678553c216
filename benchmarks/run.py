"""expctl beside Keras, PyTorch and CNTK: `make bench`. Prints Markdown tables. Linux only.

The sides of a row take turns, and each round gives one ratio: expctl against the fastest peer of
that round. A peer below two thirds of the fastest sits out the later rounds.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from data import write_data
from environments import peer_python
from sides import EXPCTL, HERE, TUNED, Peer, expctl, expctl_inference, expctl_training, run

TRAINING = ("A", "B", "C", "D", "D-bucket", "E", "F", "G", "H", "T")
ON_ONE_THREAD = ("C", "E", "T")
PEERS = {
    "Keras": ("keras", "keras_peer.py", ("--tuned",)),
    "PyTorch": ("torch", "torch_peer.py", ()),
    "torch.compile": ("torch", "torch_peer.py", ("--compile",)),
    "CNTK": ("cntk", "cntk_peer.py", ()),
}
# Multiplications in one sample's forward pass: of the first layer, and of the others.
PRODUCTS = {
    "A": (2 * 50, 50 * 50 + 50 * 2),
    "B": (784 * 200, 200 * 10),
    "C": (784 * 25 * 16, 196 * 144 * 32 + 1568 * 64 + 640),
    "D": (0, 450 * 1200 + 300 * 129),
    "E": (784 * 9 * 16, 784 * 288 * 16 + 196 * 448 * 32 + 49 * 896 * 64 + 640),
    "F": (0, 300 * 600 + 200 * 129),
    "G": (784 * 128, 6 * 128 * 256 + 1280),
    "H": (0, 2 * 228 * 128 + 256 * 129),
    "T": (0, 4 * (12 * 128 * 128 + 2 * 64 * 128) + 128 * 65),
}
ROWS = (*TRAINING, "threads", "inference", "start", "sweep", "reading", "ranks", "generate")
LIKE_LOSS = 2.0


def arithmetic_limit() -> float:
    """Operations per second in a large float32 product."""
    a, seconds = np.ones((2048, 2048), np.float32), []
    for _ in range(8):
        start = time.perf_counter()
        a @ a
        seconds.append(time.perf_counter() - start)
    return 2 * 2048**3 / min(seconds)


def rounds(ours, peers, repeats, keys=("rate",)):
    """For each round, each side's figures."""
    found = []
    for _ in range(repeats):
        found.append({"expctl": ours()} | {name: measure() for name, measure in peers.items()})
        print(found[-1], file=sys.stderr)
        fastest = {key: max((found[-1][name][key] for name in peers), default=0) for key in keys}
        close = [
            name for name in peers if any(found[-1][name][k] > fastest[k] * 2 / 3 for k in keys)
        ]
        peers = {name: peers[name] for name in close}
    return found


def spread(ratios) -> str:
    return f"**{median(ratios):.2f}×** ({min(ratios):.2f}–{max(ratios):.2f})"


def compared(found, key="rate") -> list[str]:
    """expctl's rate, the fastest peer with its rate, and the ratio."""
    rates = {name: median(each[name][key] for each in found) for name in found[-1]}
    ours = f"{rates.pop('expctl'):,.0f}"
    if not rates:
        return [ours, "no peer was run", ""]
    best = max(rates, key=rates.get)
    ratios = [each["expctl"][key] / max(each[name][key] for name in rates) for each in found]
    return [ours, f"{rates[best]:,.0f} ({best})", spread(ratios)]


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def training(names, peers, data, repeats) -> bool:
    """Whether all sides reached a like loss."""
    limit, alike = arithmetic_limit(), True
    print(f"A large product runs at {limit / 1e9:.0f} GFLOP/s here.")
    heading(
        "training",
        "samples/s",
        "fastest peer",
        "ratio",
        "share of a large product's speed",
        "compiling",
        "MB (Keras)",
        "loss (peers)",
    )
    for name in names:
        workload, bucket = name[0], name.endswith("bucket")
        able = {n: p for n, p in peers.items() if n != "CNTK" or workload in "ABCD"}
        measures = {n: partial(p.training, data, workload, bucket) for n, p in able.items()}
        found = rounds(partial(expctl_training, data, workload, bucket), measures, repeats)
        ours = {key: median(each["expctl"][key] for each in found) for key in found[0]["expctl"]}
        losses = [found[0][peer]["loss"] for peer in able] or [ours["loss"]]
        like = min(losses) / LIKE_LOSS <= ours["loss"] <= max(losses) * LIKE_LOSS
        alike &= like
        first, others = PRODUCTS[workload]
        keras = f"{found[0]['Keras']['megabytes']:.0f}" if "Keras" in able else "not run"
        row(
            name,
            *compared(found),
            f"{ours['rate'] * (4 * first + 6 * others) / limit:.0%}",
            f"{ours['warm_up']:.1f} s",
            f"{ours['megabytes']:.0f} ({keras})",
            f"{ours['loss']:.3f} ({min(losses):.3f}–{max(losses):.3f}){'' if like else ' UNLIKE'}",
        )
    return alike


def threads(workloads, data, repeats):
    heading("two threads", "samples/s", "one thread", "ratio")
    for workload in workloads:
        two, one = (
            partial(expctl_training, data, workload, False, f"cpu_threads={n}") for n in (2, 1)
        )
        found = rounds(two, {"one thread": one}, repeats)
        row(workload, *compared(found))


def generate(python, repeats):
    from generation import compare, imported

    model = imported()
    heading("greedy generation", "tokens/s", "peer", "ratio")
    rates = [compare(python, model) for _ in range(repeats)]
    row("distilgpt2", *compared([{side: {"rate": each[side]} for side in each} for each in rates]))


def inference(workloads, peers, data, repeats):
    heading("inference", "samples/s", "fastest peer", "ratio")
    for workload in workloads:
        measures = {
            n: partial(p.inference, data, workload) for n, p in peers.items() if n != "CNTK"
        }
        found = rounds(
            partial(expctl_inference, data, workload), measures, repeats, ("test", "write")
        )
        for action in ("test", "write"):
            row(f"`{action}` on {workload}", *compared(found, action))


def whole_commands(name, ours, theirs, repeats):
    pairs = [(ours(), theirs()) for _ in range(repeats)]
    seconds = [f"{median(side):.1f}" for side in zip(*pairs, strict=True)]
    row(name, *seconds, spread([b / a for a, b in pairs]))


def expctl_seconds(*arguments) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        return run([EXPCTL, *arguments, f"run_dir={scratch}/run"]).seconds


def sweep(data, repeats):
    rates, seeds, short = (
        (0.3, 0.1, 0.03, 0.01),
        (1, 2, 3, 4),
        ("command=train", "sgd.max_epochs=2", "objective=train.ce"),
    )
    grid = [f"sgd.learning_rate={','.join(map(str, rates))}", f"seed={','.join(map(str, seeds))}"]
    together = partial(
        expctl_seconds, "-m", HERE / "workloads/A.yaml", f"vars.data={data}", *short, *grid
    )

    def apart():
        """Trials differ only in numbers, so four of them stand for the sixteen."""
        trials = [
            (f"sgd.learning_rate={r}", f"seed={s}") for r, s in zip(rates, seeds, strict=True)
        ]
        return 4 * sum(expctl(data, "A", *short, *trial)[0].seconds for trial in trials)

    whole_commands("16 trials of A, against a process each", together, apart, repeats)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--fashion",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="Fashion-MNIST's IDX files",
    )
    parser.add_argument("--atis", type=Path, help="a folder with ATIS's train.ctf or train.ctf.gz")
    parser.add_argument("--work", type=Path, default="outputs/bench", help="for data and the peers")
    parser.add_argument("--python36", help="a Python 3.6, to install CNTK 2.7 with")
    for peer, needs in {
        "keras": "Keras",
        "torch": "PyTorch and transformers",
        "cntk": "CNTK",
    }.items():
        parser.add_argument(f"--{peer}", type=Path, metavar="PYTHON", help=f"one that has {needs}")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["Keras", "PyTorch"])
    parser.add_argument("--repeats", type=int, default=2, help="rounds of each row")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    return parser.parse_args()


def main() -> int:
    options, start = parse_arguments(), time.perf_counter()
    work, repeats = options.work.absolute(), options.repeats
    data = work / "data"
    at_hand = write_data(data, options.fashion, options.atis)
    # CNTK's reader is the only peer in reading.
    needed = {PEERS[name][0] for name in options.peers} | {"cntk"}
    pythons = {n: getattr(options, n) or peer_python(n, work, options.python36) for n in needed}
    missing = [name for name in options.peers if pythons[PEERS[name][0]] is None]
    missing += [name for name in TRAINING if name[0] not in at_hand]
    print(f"Not run: {', '.join(missing)}." if missing else "Every peer and data set is at hand.")
    peers = {
        name: Peer(pythons[home], script, flags)
        for name, (home, script, flags) in PEERS.items()
        if name in options.peers and name not in missing
    }

    names = [name for name in TRAINING if name in options.only and name not in missing]
    alike = not names or training(names, peers, data, repeats)
    if "threads" in options.only:
        threads([name for name in ON_ONE_THREAD if name in at_hand], data, repeats)
    if "inference" in options.only:
        inference([name for name in "BC" if name in at_hand], peers, data, repeats)
    if {"start", "sweep"} & set(options.only):
        heading("whole commands", "seconds", "the other way", "ratio")
    if "start" in options.only and "Keras" in peers:
        script = [
            pythons["keras"],
            HERE / "peers/keras_digits.py",
            HERE.parent / "conf/data/digits.csv",
        ]
        name = "the bundled experiment, against a Keras script"
        whole_commands(name, expctl_seconds, lambda: run(script, TUNED).seconds, repeats)
    if "sweep" in options.only:
        sweep(data, repeats)
    print(flush=True)
    as_often = [f"--repeats={repeats}"]
    if "reading" in options.only:
        cntk = ["--cntk", pythons["cntk"]] if pythons["cntk"] else []
        subprocess.run([sys.executable, HERE / "reading.py", *cntk, *as_often], check=True)
    if "ranks" in options.only and "C" in at_hand:
        subprocess.run([sys.executable, HERE / "ranks.py", "--data", data, *as_often], check=True)
    # Last, since it loads a model into this process, which would count in its children's memory.
    if "generate" in options.only and "PyTorch" in peers:
        generate(pythons["torch"], repeats)
    print(f"\nThis took {(time.perf_counter() - start) / 60:.0f} minutes.")
    return 0 if alike else 1


if __name__ == "__main__":
    sys.exit(main())
