import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.formats.ctf import format as ctf
from expctl.data.parsing import cache
from tests.data.helpers import opened, read, values, write

FLAT = {"x": {"shape": [2]}, "k": {"shape": [3], "sparse": True}}
STEPS = {name: {**keys, "sequence": name} for name, keys in FLAT.items()}
CLEAN = "|x 1.5 -2 |k 2:1\n|x 30 0.004 |k 0:0.5 1:2\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.strip(),
        "\n \n|# title\n" + CLEAN.replace("\n", "\n\t\n"),
        CLEAN.replace(" |", "|").replace(" ", " \t "),
        "|k 2:1 |# a '|#' é |x +1.5 -2.|xx no\n|x 3e1 4E-003 |kind ? |k 1:1 0:.5 1:1\n",
        "7 |x 1.5 -2 |k 2:1\n12345678901  |x 30 0.004 |k 0:0.5 1:2\n",
        CLEAN.replace("|", "| ") + "| # a comment\n",
        gzip.compress(CLEAN.encode()),
    ],
)
def test_spellings_of_one_file(content):
    expected = {"x": [[1.5, -2], [30, 0.004]], "k": [[0, 0, 1], [0.5, 2, 0]]}
    assert read(write("a.ctf", content), FLAT) == expected


number = st.one_of(
    st.integers(0, 99999), st.integers(0, 255), st.floats(allow_nan=False, allow_infinity=False)
)
record = st.tuples(
    st.lists(st.lists(number, min_size=2, max_size=2), min_size=1, max_size=4),
    st.lists(st.dictionaries(st.integers(0, 2), number), min_size=1, max_size=4),
)


@given(st.lists(record, min_size=1, max_size=6), st.integers(1, 80), st.booleans())
def test_any_records_come_back_exactly_wherever_the_file_is_cut(records, piece, repeat_ids):
    lines = []
    for key, (dense, sparse) in enumerate(records):
        for step in range(max(len(dense), len(sparse))):
            fields = [f"|x {a!r} {b!r}" for a, b in dense[step : step + 1]]
            for entries in sparse[step : step + 1]:
                fields.append("|k " + " ".join(f"{i}:{v!r}" for i, v in entries.items()))
            lines.append(f"{key % 2 if repeat_ids or not step else ''} {' '.join(fields)}\n")
    cache.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ctf, "_PIECE_BYTES", piece)
        found = read(write("a.ctf", "".join(lines)), STEPS)
    assert found["x"] == [dense for dense, _ in records]
    assert found["k"] == [[[e.get(i, 0) for i in range(3)] for e in rows] for _, rows in records]


@pytest.mark.parametrize("most", [9, 255, 9999, 99999, 10**12])
def test_whole_numbers_of_every_length(most):
    numbers = np.geomspace(1, most, 60).astype(np.int64).reshape(3, 20) - 1
    write("a.ctf", "".join(f"|x {' '.join(map(str, row))}\n" for row in numbers))
    assert read("a.ctf", {"x": {}})["x"] == numbers.tolist()


def test_keys_are_ids_or_else_line_numbers():
    streams = {"x": {"shape": 1, "sequence": True}}
    write("ids.ctf", "7 |x 1\n|x 2\n3 |x 3\n7 |x 4\n")
    assert opened("ids.ctf", streams).keys(np.arange(3)) == ["7", "3", "7"]
    assert len(opened("ids.ctf", streams, skip_sequence_ids=True)) == 4
    data = opened(write("lines.ctf", "|x 1\n\n4 |x 2\n4 |x 3\n"), streams)
    assert data.keys(np.arange(3)) == ["0", "2", "3"]


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("|x 1 2 3 |k", "x has 3 values, not 2"),
        ("|x 1 two |k", "'two'"),
        ("|x 1-2 |k", "'1-2'"),
        ("|x 1,5 2 |k", "'1,5'"),
        ("|x nan 2 |k", "'nan'"),
        ("|x 1e999 2 |k", "finite"),
        ("|x 0:1 |k", "x is dense"),
        ("|x 1 2 |k 0 1 0", "k is sparse.*dense value"),
        ("|x 1 2 |k 3:1", "index 3, but its dimension is 3"),
        ("|x 1 2 |k -1:1", "index -1"),
        ("|x 1 2 |k 1.5:1", "expected index:value"),
        ("|x 1 2 |k 1:", "expected index:value"),
        ("|x 1 2 |k 1:2:3", "expected index:value"),
        ("|x 1 2 |x 1 2 |k", "twice"),
        ("|x 1 2", "k has no sample"),
        ("x 1 2 |k", "expected `|name values`"),
        ("17", "expected `|name values`"),
    ],
)
def test_a_malformed_line_is_named_or_skipped(line, says, caplog, monkeypatch):
    monkeypatch.setattr(ctf, "_PIECE_BYTES", 50)
    write("a.ctf", f"{CLEAN * 2}\n{line}\n{CLEAN}")
    with pytest.raises(MalformedData, match=f"^a.ctf, line 6: .*{says.replace('|', '.')}"):
        opened("a.ctf", FLAT)
    assert read("a.ctf", FLAT, max_errors=1) == read(write("b.ctf", CLEAN * 3), FLAT)
    assert len(caplog.messages) == 1


def test_a_bad_line_skips_its_whole_sequence():
    write("a.ctf", "1 |x 1 2\n1 |x 1 ?\n1 |x 1 ?\n2 |x 3 4\n")
    assert read("a.ctf", {"x": STEPS["x"]}, max_errors=1) == {"x": [[[3, 4]]]}


def test_a_stream_whose_every_sample_is_short_is_refused(monkeypatch):
    monkeypatch.setattr(ctf, "_PIECE_BYTES", 5)
    write("a.ctf", "|x 1\n|x 1 2\n|x 3\n")
    with pytest.raises(MalformedData, match="line 2: x has 2 values, not 3, and no line has more"):
        opened("a.ctf", {"x": {"shape": 3}})
    assert read("a.ctf", {"x": {"shape": 2}})["x"] == [[1, 0], [1, 2], [3, 0]]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings(encoding):
    write("a.ctf", "|é 1 2\r\n|é 3 4\r\n".encode(encoding))
    assert read("a.ctf", {"x": {"alias": "é"}}, encoding=encoding)["x"] == [[1, 2], [3, 4]]


def test_short_samples_are_padded_with_one_warning(caplog):
    data = opened(write("a.ctf", "|x 1 2\n|x 3\n|x\n"), {"x": FLAT["x"]})
    assert values(data) == {"x": [[1, 2], [3, 0], [0, 0]]}
    assert [message[:13] for message in caplog.messages] == ["a.ctf, line 2"]


@pytest.mark.parametrize(
    ("streams", "says"),
    [
        (FLAT, "line 1: x has 2 samples, not 1; .*reader.streams.x.sequence"),
        ({n: {**k, "sequence": True} for n, k in FLAT.items()}, "x has 2 steps but k has 1"),
        ({"y": {"shape": 1}}, "no stream 'y' .* its streams are: x, k$"),
        ({"k": {"sparse": True}}, "k needs a shape"),
        ({"x": {"shape": 10**9, "sequence": True}}, "is its shape right"),
    ],
)
def test_declarations_that_do_not_fit(streams, says):
    with pytest.raises(ExpctlError, match=says):
        opened(write("a.ctf", "0 |x 1 2 |k 1:1 |# c\n0 |x 3 4\n"), streams)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"", "no records"),
        (b"1,2\n", "expected CTF"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "truncated"),
    ],
)
def test_files_that_are_no_ctf(content, says):
    with pytest.raises(MalformedData, match=says):
        opened(write("a.ctf", content), FLAT)
