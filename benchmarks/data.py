"""Writes the data of each workload as `<workload>.npz`, which expctl and its peers all read."""

import gzip
import re
from pathlib import Path

import numpy as np


def _idx(path, header_bytes):
    with gzip.open(path) as file:
        return np.frombuffer(file.read(), np.uint8, offset=header_bytes)


def _sentences(path):
    """ATIS's words and slots, as sparse sequences."""
    content = path.read_bytes()
    text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode()
    rows = re.findall(r"^(\d+)\s+\|S0 (\d+):1.*\|S2 (\d+):1", text, re.MULTILINE)
    sentence, words, slots = np.array(rows).astype(np.int32).T
    lengths = np.diff(np.flatnonzero(np.diff(sentence, prepend=-1, append=-1)))
    return _sequences(lengths, x=(words, 943), y=(slots, 129))


def _text(records=240, steps=64, tokens=65):
    """A walk that moves on by 1 to 4 tokens, and at each step the token that follows."""
    moves = np.random.RandomState(0).randint(1, 5, (records, steps + 1))
    moves[:, 0] = np.arange(records)
    text = (moves.cumsum(1) % tokens).astype(np.int32)
    given, following = text[:, :-1].ravel(), text[:, 1:].ravel()
    return _sequences(np.full(records, steps), x=(given, tokens), y=(following, tokens))


def _sequences(lengths, **streams):
    """The arrays of one-hot sequences, from each stream's indices and size."""
    count = lengths.sum()
    shared = {
        "data": np.ones(count, np.float32),
        "indptr": np.arange(count + 1),
        "lengths": lengths,
    }
    return {
        f"{name}.{part}": array
        for name, (indices, size) in streams.items()
        for part, array in {"indices": indices, "shape": (count, size), **shared}.items()
    }


def write_data(folder: Path, fashion: Path | None, atis: Path | None) -> dict[str, int]:
    """Each workload whose data is at hand, with its number of samples."""
    x = np.random.RandomState(0).uniform(-1, 1, (10000, 2)).astype(np.float32)
    arrays = {"A": {"x": x, "y": (x[:, 1] > 0.25 * np.sin(4 * np.pi * x[:, 0])).astype(np.int32)}}
    arrays["T"] = _text()
    if fashion and fashion.is_dir():
        x = _idx(fashion / "train-images-idx3-ubyte.gz", 16).astype(np.float32) / 255
        x, y = (
            x.reshape(-1, 28, 28, 1),
            _idx(fashion / "train-labels-idx1-ubyte.gz", 8).astype(np.int32),
        )
        arrays["B"] = {"x": x.reshape(-1, 784), "y": y}
        arrays["C"] = {"x": x[:10000], "y": y[:10000]}
        arrays["G"] = {"x": arrays["B"]["x"][:10000], "y": y[:10000]}
        arrays["E"] = {"x": x[:2048], "y": y[:2048]}
    if found := sorted(atis.glob("*train.ctf*")) if atis else []:
        arrays["D"] = arrays["F"] = arrays["H"] = _sentences(found[0])
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in arrays.items():
        np.savez(folder / f"{name}.npz", **content)
    return {
        name: len(content.get("y", content.get("y.indices"))) for name, content in arrays.items()
    }
