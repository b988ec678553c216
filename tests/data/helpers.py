"""Short ways to write a file and to read it as an experiment would."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from expctl.data.options import ReaderOptions
from expctl.data.source import Source


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def source(files, streams, precision="double", **keys):
    files = files if isinstance(files, dict) else {"train": files}
    reader = ReaderOptions.model_validate({"files": files, "streams": streams, **keys})
    return Source(reader, precision)


def opened(files, streams, data_set="train", **keys):
    reader = source(files, streams, **keys)
    return reader.open(data_set, reader.describe(data_set, streams))


def values(data, variation=None):
    """Every stream as nested lists: [records][steps, for a sequence][sample]."""
    found = {}
    for name, column in data.take(np.arange(len(data)), variation).items():
        rows = column.dense().tolist()
        spans = None if column.offsets is None else pairwise(column.offsets)
        found[name] = rows if spans is None else [rows[start:end] for start, end in spans]
    return found


def names(data, stream):
    """The labels or words of a one-hot stream."""
    labels = np.array(data.streams[stream].labels)
    return [labels[np.argmax(record, axis=-1)].tolist() for record in values(data)[stream]]


def read(files, streams, data_set="train", **keys):
    return values(opened(files, streams, data_set, **keys))
