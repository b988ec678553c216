"""The experiment that `expctl init` writes for a folder of pictures, or a list of them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from statistics import median_low

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.encoders.pictures.keys import Frame
from expctl.data.formats.image.format import UnknownRange
from expctl.data.formats.image.kinds import PICTURES
from expctl.data.formats.image.pixels import Loader
from expctl.data.formats.media.folders import (
    Tree,
    data_set_folders,
    doubt_about_classes,
    tree_of,
)
from expctl.data.formats.media.lists import Entry, list_folder, read_map
from expctl.starters.dry_read import DryRead, Findings
from expctl.starters.experiment import (
    AS_CLASS,
    CLASSIFIER,
    Starter,
    adam,
    data_sets,
    epochs_for,
    list_of,
    reader_keys,
    require_records,
)
from expctl.starters.request import ReaderKeys, StarterRequest

LONGEST_SIDE = 64
"""Larger pictures are scaled down, so that a first run needs no GPU."""

_SAMPLE = 32
_MINIBATCH = 32

_STREAMS = """\
streams:  # the network's inputs
  image:
    shape: {shape}  # height, width and channels, to which each picture is scaled
{pixel_range}\
    # flip: true  # also train on mirror images, if those are of the same class
  labels: {{categorical: true{level}}}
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


def for_pictures(request: StarterRequest) -> Starter:
    path, level = request.data, _level(request)
    files, notes = _parts(path) if path.is_dir() and not level else ({"train": path}, [])
    entries = {name: _entries(part, request.encoding) for name, part in files.items()}
    for name in [name for name in files if not any(entry.label for entry in entries[name])]:
        if name == "train":
            where = "in a subfolder for each class" if path.is_dir() else "each with its label"
            raise ExpctlError(f"the pictures of {files[name]} have no classes; give them {where}")
        notes.append(f"{files.pop(name)} is left out: its pictures have no classes.")
    tree = tree_of(entry.key for entry in entries["train"])
    if path.is_dir() and not level and (doubt := doubt_about_classes(tree)):
        raise ExpctlError(f"in {files['train']} {doubt}; say which with --label 1 or --label 2")
    shape, keys = _shape(entries["train"]), {"format": "image", **request.keys}
    found, pixel_range = _read(files, shape, level, keys)
    classes = len(found.classes)
    require_records(files["train"], found.records, "pictures")
    if classes < 2:
        raise ExpctlError(f"{files['train']} has only one class; name the folder of the classes")
    notes.insert(0, f"The classes are {list_of(found.classes)}.")
    notes.append(f"They are read as {shape[0]} × {shape[1]} {'grey' if shape[2] == 1 else 'RGB'}.")
    if pixel_range:
        notes.append(f"They have more than 8 bits; black and white are taken to be {pixel_range}.")
    reader = reader_keys(keys) + data_sets(files, request.experiment)
    if found.skipped:
        reader += f"max_errors: {found.skipped}  # pictures that are damaged or of no known class\n"
    reader += _STREAMS.format(
        shape=list(shape),
        pixel_range=f"    pixel_range: {pixel_range}  # black and white\n" if pixel_range else "",
        level=f", folder_level: {level}" if level else "",
    )
    exports = find_spec("onnx") is not None
    if not exports:
        notes.append("For an ONNX file, install the extra onnx and add export to `command`.")
    return Starter(
        purpose=f"Predicts one of {classes} classes from {found.records:,} pictures.",
        notes=notes,
        reader=reader,
        network=_network(min(shape[:2])),
        writing="sequence_keys: true  # each picture's name\n" + AS_CLASS,
        new="FOLDER",
        sgd=adam(_MINIBATCH, epochs_for(500, _MINIBATCH, found.records), 0.001),
        commands=["train", "test", "write", *["export"] * exports],
    )


def _level(request: StarterRequest) -> int | None:
    """The level of the subfolders that name the classes, if the user has said."""
    label = request.label
    is_level = request.data.is_dir() and label in tuple("123456789")
    if (label and not is_level) or request.task not in (None, "classification"):
        raise ExpctlError(
            "pictures are classified by their subfolders; give no task, and as --label "
            "at most the level of those subfolders, from 1"
        )
    return int(label) if label else None


def _parts(path: Path) -> tuple[dict[str, Path], list[str]]:
    """The folder of each data set, and notes on the choice."""
    path, tree = _unwrapped(path)
    if not (kinds := data_set_folders(tree)):
        return {"train": path}, []
    files = {}
    for name in ("train", "validation", "test"):
        folders = [top for top, kind in kinds.items() if kind == name]
        if name == "train" and len(folders) != 1:
            raise ExpctlError(
                f"the subfolders of {path} look like data sets ({list_of(list(kinds))}); name "
                "the one to train on, or if they are the classes, add --label 1"
            )
        if folders:
            labelled = [top for top in folders if tree[top] != {""}]
            files[name] = _unwrapped(path / (labelled or folders)[0])[0]
    used = {name: part.relative_to(path).parts[0] for name, part in files.items()}
    notes = [f"Its data sets are the subfolders {list_of(list(used.values()))}."]
    if idle := sorted(tree.keys() - used.values()):
        notes.append(f"Subfolders left out: {list_of(idle)}.")
    return files, notes


def _unwrapped(path: Path) -> tuple[Path, Tree]:
    """Goes into a folder that only holds the rest, as unpacking an archive makes one."""
    keys = [entry.key for entry in list_folder(str(path), PICTURES)]
    while len(tree := tree_of(keys)) == 1 and all("/" in key for key in keys):
        ((top, inner),) = tree.items()
        if "" in inner and top != path.name:
            break
        path, keys = path / top, [key.partition("/")[2] for key in keys]
    return path, tree


def _entries(path: Path, encoding: str) -> list[Entry]:
    if path.is_dir():
        return list_folder(str(path), PICTURES)
    return read_map(str(path), encoding, PICTURES)


def _shape(entries: Sequence[Entry]) -> Frame:
    """The shape of a typical picture, in colour if any is."""
    frames, loader = [], Loader()
    for entry in entries[:: max(1, len(entries) // _SAMPLE)]:
        with suppress(MalformedData):
            frames.append(loader.frame(entry))
    heights, widths, channels = zip(*frames or [(1, 1, 1)], strict=True)
    height, width = median_low(heights), median_low(widths)
    if (longest := max(height, width)) > LONGEST_SIDE:
        height, width = (8 * max(1, round(LONGEST_SIDE / 8 * n / longest)) for n in (height, width))
    return height, width, max(channels)


def _read(
    files: Mapping[str, Path], shape: Frame, level: int | None, keys: ReaderKeys
) -> tuple[Findings, str | None]:
    """What a dry read finds, and the `pixel_range` if the training file needs one."""

    def findings(**image: object) -> Findings:
        labels = {"categorical": True, "folder_level": level}
        streams = {"image": {"shape": shape, **image}, "labels": labels}
        return DryRead(files, streams=streams, **keys).findings("labels")

    try:
        return findings(), None
    except UnknownRange as unknown:
        from_train = unknown.path == str(files["train"])
        written = unknown.levels.pixel_range() if from_train else str(list(unknown.levels.usual))
        return findings(pixel_range=json.loads(written)), written


def _network(side: int) -> str:
    """Halves the picture until its short side is below 8."""
    count = max(0, side.bit_length() - 3)
    widths = ["filters", "2 * filters", "4 * filters", "4 * filters"][:count]
    stages = "".join(f"  c{n + 1}: halve(c{n}, {width})\n" for n, width in enumerate(widths))
    return _NETWORK.format(stages=stages, last=count) + CLASSIFIER.format(labels="labels")
