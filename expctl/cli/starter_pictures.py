"""The experiment that `expctl init` writes for a folder of pictures, or a list of them."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from statistics import median_low

from expctl.cli.starter import AS_CLASS, CLASSIFIER, Starter, data_sets, epochs_for, require_records
from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.formats.image_lists import Entry, list_folder, read_map
from expctl.data.formats.image_pixels import Frame, Loader
from expctl.data.options import ReaderOptions
from expctl.data.source import Source

LONGEST_SIDE = 64
"""Larger pictures are scaled down, so that a first run needs no GPU."""

_SAMPLE = 32
_MINIBATCH = 32
_DATA_SETS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_STREAMS = """\
streams:  # the network's inputs
  image:
    shape: {shape}  # height, width and channels, to which each picture is scaled
    # flip: true  # also train on mirror images, if those are of the same class
  labels: {{categorical: true}}
"""

_NETWORK = """\
vars:
  filters: 16
  hidden: 64
macros:
  halve(x, n): max_pool(relu(conv(x, n, 3, pad=true)), 2)
nodes:  # expressions, in any order
  c0: image / 127.5 - 1  # pixels are 0 to 255, also for an exported model
{stages}\
  h: relu(dense(dropout(c{last}, rate=0.3), hidden))
  z: dense(h, labels.dim)
"""


def for_pictures(path: Path, experiment: Path) -> Starter:
    files, notes = _parts(path)
    entries = {name: _entries(part) for name, part in files.items()}
    for name in [name for name in files if not any(entry.label for entry in entries[name])]:
        if name == "train":
            where = "in a subfolder for each class" if path.is_dir() else "each with its label"
            raise ExpctlError(f"the pictures of {files[name]} have no classes; give them {where}")
        notes.append(f"{files.pop(name)} is left out: its pictures have no classes.")
    shape = _shape(entries["train"])
    classes, sound = _read(files, shape)
    require_records(files["train"], sound["train"], "pictures")
    if classes < 2:
        raise ExpctlError(f"{files['train']} has only one class; name the folder of the classes")
    notes.append(f"They are read as {shape[0]} × {shape[1]} {'grey' if shape[2] == 1 else 'RGB'}.")
    reader = "format: image\n" + data_sets(files, experiment)
    if faults := max(len(entries[name]) - sound[name] for name in files):
        reader += f"max_errors: {faults}  # pictures that are damaged or have no known class\n"
    exports = find_spec("onnx") is not None
    if not exports:
        notes.append("For an ONNX file, install the extra onnx and add export to `command`.")
    return Starter(
        purpose=f"Predicts one of {classes} classes from {sound['train']:,} pictures.",
        notes=notes,
        reader=reader + _STREAMS.format(shape=list(shape)),
        network=_network(min(shape[:2])),
        writing="sequence_keys: true  # each picture's name\n" + AS_CLASS,
        new="FOLDER",
        minibatch=_MINIBATCH,
        epochs=epochs_for(500, _MINIBATCH, sound["train"]),
        rate=0.001,
        commands=["train", "test", "write", *["export"] * exports],
    )


def _parts(path: Path) -> tuple[dict[str, Path], list[str]]:
    """Subfolders such as `train` and `test` are data sets, and not classes."""
    inner = sorted(part for part in path.iterdir() if part.is_dir()) if path.is_dir() else []
    parts = {_DATA_SETS[p.name.lower()]: p for p in inner if p.name.lower() in _DATA_SETS}
    is_split = "train" in parts and (len(parts) > 1 or len(inner) == 1)
    if not is_split:  # beside `bus` and `car`, `train` is a class
        return {"train": path}, []
    files = {name: parts[name] for name in _DATA_SETS.values() if name in parts}
    return files, [f"Its data sets are the subfolders {', '.join(p.name for p in files.values())}."]


def _entries(path: Path) -> list[Entry]:
    return list_folder(str(path)) if path.is_dir() else read_map(str(path))


def _shape(entries: Sequence[Entry]) -> Frame:
    """That of a typical picture, in colour if any is."""
    frames, loader = [], Loader()
    for entry in entries[:: max(1, len(entries) // _SAMPLE)]:
        with suppress(MalformedData):
            frames.append(loader.frame(entry))
    heights, widths, channels = zip(*frames or [(1, 1, 1)], strict=True)
    height, width = median_low(heights), median_low(widths)
    if (longest := max(height, width)) > LONGEST_SIDE:
        height, width = (8 * max(1, round(LONGEST_SIDE / 8 * n / longest)) for n in (height, width))
    return height, width, max(channels)


def _read(files: dict[str, Path], shape: Frame) -> tuple[int, dict[str, int]]:
    """The number of classes, and of sound pictures. The run then finds them in the cache."""
    reader = {
        "format": "image",
        "files": {name: str(path) for name, path in files.items()},
        "streams": {"image": {"shape": shape}, "labels": {"categorical": True}},
        "max_errors": 10**9,
    }
    source = Source(ReaderOptions.model_validate(reader), 0, "float")
    streams = source.describe("train", ["image", "labels"])
    return len(streams["labels"].labels or ()), {n: len(source.open(n, streams)) for n in files}


def _network(side: int) -> str:
    """Halves the picture until its short side is below 8."""
    count = max(0, side.bit_length() - 3)
    widths = ["filters", "2 * filters", "4 * filters", "4 * filters"][:count]
    stages = "".join(f"  c{n + 1}: halve(c{n}, {width})\n" for n, width in enumerate(widths))
    return _NETWORK.format(stages=stages, last=count) + CLASSIFIER.format(labels="labels")
