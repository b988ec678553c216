"""How fast data is read: python benchmarks/reading.py [--cntk PYTHON] [--megabytes 30]

For each kind of made-up file, every reading in a process of its own:

- the first read, into an empty cache, against CNTK 2.7's reader if a Python with CNTK is given;
- the second read, from the cache;
- the first read of ten times the data, in time and in peak anonymous memory.

A read is opening the data and then fetching every record once. Imports are not timed. Linux only.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

RECORDS_AT_ONCE = 2048

STREAMS = {
    "decimals.ctf": {"x": {"shape": [100]}, "y": {"shape": [10]}},
    "pixels.ctf": {"x": {"shape": [784]}, "y": {"shape": [10]}},
    "sentences.ctf": {
        "x": {"shape": [10000], "sparse": True, "sequence": True},
        "y": {"shape": [100], "sparse": True, "sequence": True},
    },
    "decimals.csv": {"x": {"columns": "rest"}, "y": {"categorical": True}},
}


def make(path, megabytes):
    import numpy as np

    random = np.random.default_rng(0)

    def record(number):
        label = " ".join(map(str, np.eye(10, dtype=int)[number % 10]))
        if path.name.endswith("sentences.ctf"):
            steps = random.integers([10000, 100], size=(random.integers(3, 30), 2))
            return "".join(f"{number}\t|x {word}:1\t|y {tag}:1\n" for word, tag in steps)
        if path.name.endswith("pixels.ctf"):
            pixels = random.integers(256, size=784) * (random.random(784) < 0.5)
            return f"|y {label} |x {' '.join(map(str, pixels))}\n"
        values = [f"{value:.6f}" for value in random.normal(size=100)]
        if path.suffix == ".csv":
            return f"{','.join(values)},class{number % 10}\n"
        return f"|y {label} |x {' '.join(values)}\n"

    piece = "".join(map(record, range(1000)))
    with path.open("w") as file:
        if path.suffix == ".csv":
            file.write(",".join(f"c{n}" for n in range(100)) + ",y\n")
        file.writelines([piece] * max(1, round(megabytes * 1e6 / len(piece))))


def read_with_expctl(path, streams):
    import filelock  # noqa: F401
    import numpy as np
    import pyarrow.compute
    import pyarrow.csv  # noqa: F401

    from expctl.data.options import ReaderOptions
    from expctl.data.source import Source

    source = Source(ReaderOptions(files={"train": path}, streams=streams), "float")
    start = time.perf_counter()
    data = source.open("train", source.describe("train", streams))
    for first in range(0, len(data), RECORDS_AT_ONCE):
        data.take(np.arange(first, min(len(data), first + RECORDS_AT_ONCE)))
    return time.perf_counter() - start


def read_with_cntk(path, streams):
    from cntk import io

    start = time.perf_counter()
    definitions = {
        name: io.StreamDef(name, keys["shape"][0], is_sparse=keys.get("sparse", False))
        for name, keys in streams.items()
    }
    reader = io.CTFDeserializer(path, io.StreamDefs(**definitions))
    source = io.MinibatchSource(reader, randomize=False, max_sweeps=1)
    while source.next_minibatch(RECORDS_AT_ONCE):
        pass
    return time.perf_counter() - start


def child(reader, path, streams):
    """Runs under CNTK's Python 3.6 too."""
    peak = [0]

    def watch():
        while True:
            status = Path("/proc/self/status").read_text()
            peak[0] = max(peak[0], int(status.split("RssAnon:")[1].split()[0]))
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    read = read_with_cntk if reader == "cntk" else read_with_expctl
    seconds = read(path, json.loads(streams))
    print(json.dumps([seconds, peak[0] / 1000]))


def measure(python, reader, path, streams, cache):
    """Seconds, and peak anonymous memory in MB."""
    command = [python, __file__, "--child", reader, str(path), json.dumps(streams)]
    environment = {**os.environ, "EXPCTL_CACHE": str(cache), "PYTHONWARNINGS": "ignore"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def spread(ratios):
    return f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def compare(folder, name, arguments):
    small, large, cache = folder / name, folder / f"large-{name}", folder / "cache"
    make(small, arguments.megabytes)
    make(large, 10 * arguments.megabytes)
    time.sleep(2.5)  # The hash of a file that has only just changed is not remembered.
    rounds = []
    for _ in range(arguments.repeats):
        shutil.rmtree(cache, ignore_errors=True)
        readings = {
            "first": (sys.executable, "expctl", small),
            "second": (sys.executable, "expctl", small),
            "large": (sys.executable, "expctl", large),
        }
        if arguments.cntk and small.suffix == ".ctf":
            readings["cntk"] = (arguments.cntk, "cntk", small)
        rounds.append({key: measure(*how, STREAMS[name], cache) for key, how in readings.items()})

    def ratio(above, below, part=0):
        return spread([taken[above][part] / taken[below][part] for taken in rounds])

    def rate(key):
        return f"{small.stat().st_size / 1e6 / median(taken[key][0] for taken in rounds):.0f} MB/s"

    memory = median(taken["first"][1] for taken in rounds)
    against = f"{ratio('cntk', 'first')}, at {rate('cntk')}" if "cntk" in rounds[0] else "not run"
    print(f"{name}, {small.stat().st_size / 1e6:.0f} MB")
    print(f"  first read                  {rate('first')}, {memory:.0f} MB of anonymous memory")
    print(f"  faster than CNTK            {against}")
    print(f"  second read, faster         {ratio('first', 'second')}")
    print(f"  ten times the data, time    {ratio('large', 'first')}")
    print(f"  ten times the data, memory  {ratio('large', 'first', 1)}", flush=True)
    large.unlink()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cntk", metavar="PYTHON", help="a Python that can import CNTK 2.7")
    parser.add_argument("--megabytes", type=float, default=30, help="of the smaller file")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=STREAMS, action="append", help="one kind of file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only or STREAMS:
            compare(Path(folder), name, arguments)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        main()
