"""Splits of the formats that have no columns."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from expctl.core.errors import Refusal
from tests.data.helpers import source, write
from tests.data.samples import cbf_bytes, htk_bytes, idx_bytes

COUNT = 20
CLASSES = (np.arange(COUNT) >= 15).astype(np.uint8)
STREAMS = {"x": {}, "y": {"categorical": True}}


def idx():
    numbers = np.arange(COUNT, dtype=np.uint8)
    arrays = {"x": numbers, "y": CLASSES, "who": numbers // 4}
    return {"train": {k: write(f"{k}.idx", idx_bytes(x)) for k, x in arrays.items()}}, STREAMS


def htk():
    script = "".join(write(f"u{n}.htk", htk_bytes(np.ones((3, 1)))) + "\n" for n in range(COUNT))
    labels = "#!MLF!#\n" + "".join(f'"u{n}.lab"\n0 300000 s{y}\n.\n' for n, y in enumerate(CLASSES))
    return {"train": {"scp": write("a.scp", script), "mlf": write("a.mlf", labels)}}, STREAMS


def cbf():
    content = cbf_bytes([[([[n, 0]], [{y: 1}]) for n, y in enumerate(CLASSES)]])
    return write("a.cbf", content), {"x": {}, "y": {"alias": "k"}}


def pictures():
    for n, y in enumerate(CLASSES):
        Path(f"pictures/c{y}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), n).save(f"pictures/c{y}/{n:02}.png")
    return "pictures", STREAMS


def tagged():
    text = "".join(f"w{n} T{y}\nv T{y}\n\n" for n, y in enumerate(CLASSES))
    return write("a.conll", text), {"x": {"column": 0}, "y": {"categorical": True, "column": 1}}


def parts(files, streams, split, **holdout):
    """The numbers in the file of the records of `train` and `test`."""
    reader = source(files, streams, split=split, holdout=holdout)
    described = reader.describe("train", streams)
    sets = (reader.open(name, described) for name in ("train", "test"))
    return [np.unique(data.numbers(np.arange(len(data)))).tolist() for data in sets]


@pytest.mark.parametrize("made", [idx, htk, cbf, pictures, tagged])
def test_stratified_folds_and_file_order(made):
    data = made()
    folds = [parts(*data, {"folds": 5, "fold": n, "stratify": "y"}) for n in range(5)]
    assert sorted(n for _, test in folds for n in test) == list(range(COUNT))
    for train, test in folds:
        assert sorted(train + test) == list(range(COUNT))
        assert CLASSES[test].tolist() == [0, 0, 0, 1]
    ordered = parts(*data, {"time": True, "gap": 2}, test=0.25)
    assert ordered == [list(range(13)), list(range(15, COUNT))]


def test_an_idx_file_serves_as_a_column():
    _, test = parts(*idx(), {"group": "who"}, test=0.2)
    assert len(test) == 4 and len({n // 4 for n in test}) == 1
    with pytest.raises(Refusal, match=r"no file 'whom' for reader\.split\.group"):
        parts(*idx(), {"group": "whom"}, test=0.2)
