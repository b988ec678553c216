import gzip
import json

import numpy as np
import pytest

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data import opening
from expctl.data.formats.table.grids import grid, json_records
from expctl.data.parsing import cache
from tests.data.helpers import names, opened, read, write

ROWS = [
    {"size": 1.125, "colour": "red", "ripe": True, "kind": 1},
    {"size": None, "colour": "NA", "ripe": False, "kind": 2},
    {"size": 3, "colour": "red", "ripe": True, "kind": 1},
]
STREAMS = {"x": {"columns": "rest"}, "kind": {"categorical": True}}
EXPECTED = {
    "x": [[1.125, 0, 1, 1], [2.0625, 1, 0, 0], [3, 0, 1, 1]],
    "kind": [[1, 0], [0, 1], [1, 0]],
}
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


LAYOUTS = {
    "d.jsonl": lines(ROWS),
    "d.ndjson.gz": gzip.compress(lines(ROWS).encode()),
    "windows.jsonl": "\ufeff\r\n" + lines(ROWS).replace("\n", "\r\n \r\n"),
    "lines.json": lines(ROWS),
    "list.jsonl": json.dumps(ROWS, indent=1),
    "list.json": json.dumps(ROWS),
    "absent.json": json.dumps([{k: v for k, v in r.items() if v is not None} for r in ROWS]),
    "nan.json": json.dumps(ROWS).replace("null", "NaN"),
    "quoted.json": json.dumps([{k: str(v) for k, v in row.items()} for row in ROWS]),
    "wrapped.json": json.dumps({"version": 2, "tags": ["a"], "data": ROWS}, indent=1),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({name: dict(enumerate(c)) for name, c in COLUMNS.items()}),
    "index.json": json.dumps(dict(enumerate(ROWS))),
    "split.json": json.dumps({"columns": [*COLUMNS], "data": [[*r.values()] for r in ROWS]}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_is_the_same_table(name):
    assert read(write(name, LAYOUTS[name]), STREAMS) == EXPECTED


def test_objects_within_are_columns_and_lists_are_vectors_or_sequences():
    rows = [
        {"user": {"age": 3}, "v": [1, 2], "tags": ["a"], "s": {"indices": [2], "values": [5]}},
        {"user": {"age": 4}, "v": [0.5, 1], "tags": ["b", "a"], "s": {"indices": [], "values": []}},
    ]
    streams = {
        "user.age": {},
        "v": {},
        "tags": {"categorical": True, "sequence": True},
        "s": {"shape": 3, "sparse": True},
    }
    assert read(write("d.jsonl", lines(rows)), streams) == {
        "user.age": [[3], [4]],
        "v": [[1, 2], [0.5, 1]],
        "tags": [[[1, 0]], [[0, 1], [1, 0]]],
        "s": [[0, 0, 5], [0, 0, 0]],
    }


def test_text_stays_text():
    path = write("d.jsonl", '{"t": "null NA"}\n{"t": "007"}\n{"t": "a\\ud83d \\u00e9"}\n{"t": 1}\n')
    data = opened(path, {"t": {"tokenizer": "word"}})
    assert names(data, "t") == [["null", "NA"], ["007"], ["a?", "é"], ["1"]]


def test_a_key_may_first_come_late_and_the_file_is_parsed_once(monkeypatch):
    monkeypatch.setattr(grid, "_CELLS_AT_ONCE", 10)
    monkeypatch.setattr(cache, "SMALL", 0)
    path = write("d.jsonl", lines({"a": n, **({"b": n / 2} if n > 99 else {})} for n in range(200)))
    assert np.ravel(read(path, {"a": {}})["a"]).tolist() == list(range(200))
    monkeypatch.delattr(json_records, "line_records")
    found = read(path, {"x": {"columns": "a"}, "a": {}})
    assert found["x"] == found["a"]
    found = read(path, {"b": {}}, max_errors=100)
    assert np.ravel(found["b"]).tolist() == [n / 2 for n in range(100, 200)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1, "v": [1],}', "this is not JSON: .* at column"),
        ("[1, 2]", r"expected an object, but found \[1, 2\]"),
        ('{"a": 1, "a": 2, "v": [1]}', "an object has the key 'a' twice"),
        ('{"a": "many", "v": [1]}', "expected a number in the column a"),
        ('{"a": 1, "v": ["x"]}', "v is unlike the first, which are lists of numbers"),
        ('{"a": 1, "v": 1}', "v is unlike the first"),
        ('{"a": 1e999, "v": [1]}', "a has a value that is no finite"),
        pytest.param("[" * 100_000, "this is nested too deeply", id="deep"),
    ],
)
def test_a_malformed_line_is_named_or_skipped(line, message):
    path = write("d.jsonl", f'{{"a": 1, "v": [1]}}\n\n{line}\n{{"a": 2, "v": [2]}}\n')
    with pytest.raises(MalformedData, match=rf"d\.jsonl, line 3: {message}"):
        read(path, {"a": {}, "v": {}})
    assert read(path, {"a": {}, "v": {}}, max_errors=1)["a"] == [[1], [2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"a": 1},\n{"a": 2', "d.json, line 2: this is not JSON"),
        ('[{"a": 1}, 5]', "d.json, record 2: expected an object"),
        ("", "holds no records"),
        ('{"a": [1], "b": [1, 2]}', "columns of different lengths: a 1, b 2"),
        ('{"train": [{"a": 1}], "test": [{"a": 2}]}', "records under train, test"),
        ('{"a": {"x": 1}, "b": {"x": 2}}', "could be its columns or its records"),
        pytest.param(lines({n: 1} for n in range(3000)), "is no table", id="keys"),
    ],
)
def test_a_document_that_is_no_table_is_refused(content, message):
    with pytest.raises(ExpctlError, match=message):
        read(write("d.json", content), {"a": {}})


def test_a_document_has_a_limit(monkeypatch):
    monkeypatch.setattr(opening, "LONGEST_DOCUMENT", 1 << 18)
    with pytest.raises(MalformedData, match="save it as JSON lines"):
        read(write("d.json", "[" + " " * (1 << 19) + "]"), {"a": {}})
