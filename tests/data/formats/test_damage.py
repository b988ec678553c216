"""However a file is damaged, reading it gives records or an error that users can be shown."""

import io
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from expctl.core.errors import ExpctlError
from tests.data.helpers import opened, write
from tests.data.samples import cbf_bytes, htk_bytes, idx_bytes


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


STEPS = {"x": {"shape": 2, "sequence": True}, "k": {"shape": 3, "sparse": True, "sequence": True}}
LABELLED = {"x": {}, "k": {"categorical": True}}
TABLE = {"x": {"columns": "rest"}, "k": {"columns": [2], "categorical": True}}
CASES = {
    "ctf": ({"a.ctf": b"0 |x 1 2e1 |k 0:1 2:.5\n|x 3 |k |# c\n7 |k 1:1|x 5 6\n"}, STEPS),
    "cbf": ({"a.cbf": cbf_bytes([[([[1, 2], [3, 4]], [{2: 0.5}, {}])]] * 2)}, STEPS),
    "csv": ({"a.csv": b'n,t,k\n1.5,"u, v",a\n,w,b\n3,w,a\n'}, TABLE),
    "uci": ({"a.uci": b"1.5 u a\n? w b\n3 w a\n"}, TABLE),
    "idx": ({"a.idx": idx_bytes(np.ones((2, 3), "u1"))}, {"x": {}}),
    "npz": ({"a.npz": saved(lambda f: np.savez(f, x=np.ones((2, 3)), k=["a", "b"]))}, LABELLED),
    "parquet": (
        {"a.pq": saved(lambda f: pq.write_table(pa.table({"x": [[1.0], [2.0]], "k": [1, 2]}), f))},
        LABELLED,
    ),
    "text": (
        {"a.conll": b"to O\nOslo B\n\nin O\n"},
        {"x": {}, "k": {**LABELLED["k"], "column": 1}},
    ),
    "image": (
        {
            "a.map": b"a.png\t1\na.png\t0\n",
            "a.png": saved(lambda f: Image.new("RGB", (3, 2)).save(f, "png")),
        },
        {**LABELLED, "x": {"shape": [2, 2, 3]}},
    ),
    "htk": (
        {
            "a.scp": b"u=a.htk[0,1]\na.htk\n",
            "a.mlf": b'#!MLF!#\n"u.lab"\n0 2 a\n.\n"a.lab"\n0 100000 a\n100000 300000 b\n.\n',
            "a.htk": htk_bytes(np.ones((3, 2)), compressed=True),
        },
        {**LABELLED, "x": {"context": [1, 1]}},
    ),
}


def read_all(kind, files, max_errors=0):
    for name, content in files.items():
        write(name, content)
    location = {"scp": "a.scp", "mlf": "a.mlf"} if kind == "htk" else next(iter(files))
    data = opened({"train": location}, CASES[kind][1], max_errors=max_errors)
    records = np.arange(len(data))
    data.keys(records)
    for name, column in data.take(records).items():
        assert len(column) == len(data)
        assert column.rows.shape[1:] == data.streams[name].shape
        assert np.isfinite(column.dense()).all()


piece = st.binary(max_size=4) | st.text('019 .,:;-e"|#\t\r\n\0', max_size=4).map(str.encode)
edit = st.tuples(st.integers(0, 5000), st.sampled_from([None, None, 0, 3, 10_000]), piece)


@pytest.mark.parametrize("kind", CASES)
def test_the_undamaged_file_reads(kind):
    read_all(kind, CASES[kind][0])


@pytest.mark.parametrize("kind", CASES)
@given(st.data(), st.lists(edit, min_size=1, max_size=3), st.sampled_from([0, 5]))
def test_damage_gives_records_or_a_clean_error(kind, data, edits, max_errors):
    files = dict(CASES[kind][0])
    name = data.draw(st.sampled_from(sorted(files)))
    content = bytearray(files[name])
    for position, length, new in edits:
        start = position % (len(content) + 1)
        content[start : start + (len(new) if length is None else length)] = new
    with suppress(ExpctlError):
        read_all(kind, files | {name: bytes(content)}, max_errors)
