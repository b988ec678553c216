import csv
import gzip
import io
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.formats.table.delimited import rows as delimited
from expctl.data.parsing import cache
from tests.data.helpers import names, opened, read, source, values, write

STREAMS = {"x": {"columns": "rest"}, "kind": {"categorical": True}}
CLEAN = "mass,kind,price\n0.5,oak,1234.5\n-2.25,ash,7\n3,oak,0.125\n"
EXPECTED = {"x": [[0.5, 1234.5], [-2.25, 7], [3, 0.125]], "kind": [[0, 1], [1, 0], [0, 1]]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
BY_POSITION = {"x": {"columns": "rest"}, "kind": {"columns": [1], "categorical": True}}


@pytest.mark.parametrize("streams", [STREAMS, BY_POSITION])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n").strip(),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("kind", " Kind"),
        "Trees\n\n" + CLEAN,
        "Trees, spring 2024\n" + CLEAN,
        "Trees,,\nExported:,today,\n,,\n" + CLEAN,
        "Trees, by kind, 2024\n" + EUROPEAN,
        "sep=;\n" + EUROPEAN,
        EUROPEAN.replace("1234", "1.234"),
        EUROPEAN.replace("1234,5", "1\u202f234,50 €"),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("0.125", "12.5%").replace("-", "−"),
        'mass,kind,price\n"0,5",oak,"1234,5"\n"-2,25",ash,7\n3,oak,"0,125"\n',
        CLEAN.replace("-2.25", "(2.25)"),
        CLEAN.replace("-2.25", "2.25-"),
        gzip.compress(CLEAN.encode()),
    ],
)
def test_one_table_as_people_save_it(content, streams):
    assert read(write("a.csv", content), streams) == EXPECTED


def test_an_index_with_no_name_is_no_feature():
    write("a.csv", ",mass,kind\n0,0.5,oak\n1,2,ash\n")
    assert read("a.csv", STREAMS)["x"] == [[0.5], [2]]


def test_one_column_with_decimal_commas():
    assert read(write("a.csv", "x\n0,5\n1,25\n"), {"x": {}}) == {"x": [[0.5], [1.25]]}


@pytest.mark.parametrize(
    ("content", "decimal"), [('a,b\n"1,234",5\n', "."), ("a;b\n1.234;5\n", ",")]
)
def test_an_ambiguous_number_is_refused_until_the_mark_is_given(content, decimal):
    streams = {"x": {"columns": "rest"}}
    with pytest.raises(MalformedData, match=r"line 2: .*234.*reader.decimal"):
        opened(write("a.csv", content), streams)
    assert read("a.csv", streams, decimal=decimal) == {"x": [[1234, 5]]}


label = st.text('ab ,;"\né', min_size=1, max_size=6).map(str.strip).filter(bool)
finite = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(finite, label), min_size=1), st.sampled_from(",;\t"), st.integers(1, 60))
def test_what_pythons_csv_writes_comes_back_wherever_the_file_is_cut(rows, separator, piece):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [("kind", "x"), *((kind, x) for x, kind in rows)]
    )
    cache.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", piece)
        data = opened(write("a.csv", text.getvalue()), STREAMS, decimal=".")
    assert values(data)["x"] == [[x] for x, _ in rows]
    assert names(data, "kind") == [kind for _, kind in rows]


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ("1,oak,many", "number in the column price, but found 'many'"),
        ("1,elm,2,3", "expected 3 fields, but found 4"),
        ("1,elm", "expected 3 fields, but found 2"),
        ("1,,2", "kind has no label"),
        ("inf,elm,2", "no finite"),
        ("1 2,elm,2", "found '1 2'"),
    ],
)
def test_a_malformed_row_is_named_by_its_line_or_skipped(row, says):
    header, first, rest = CLEAN.split("\n", 2)
    write("a.csv", f"Trees\n{header}\n\n{first}\n{row}\n{rest}".replace("0.5,oak", '0.5,"oak\n"'))
    with pytest.raises(MalformedData, match=f"^a.csv, line 6: .*{says}"):
        opened("a.csv", STREAMS)
    assert read("a.csv", STREAMS, max_errors=1) == EXPECTED


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        (CLEAN.replace("ash", "érable").encode("cp1252"), "line 3: this is not UTF-8"),
        ("", "no records"),
        ("mass,kind\n", "no records"),
        ("1,a,3\n4,b,6\n", "format: uci"),
        ("mass,type\n1,a\n", "no column 'kind' .* its columns are: mass, type"),
        ("a,a,kind\n1,2,b\n", "2 columns named 'a'"),
        ('mass,kind\n1,a\n2,"b\n3,a\n4,b\n', "line 3: a quote is not closed"),
    ],
)
def test_tables_that_cannot_be_read(content, says):
    with pytest.raises(ExpctlError, match=says):
        opened(write("a.csv", content), STREAMS)


@pytest.mark.parametrize("sparse", [False, True])
def test_later_data_gets_the_columns_categories_and_means_of_training(caplog, sparse):
    streams = {"x": {"columns": "rest", "exclude": "id", "sparse": sparse}, "kind": STREAMS["kind"]}
    write("a.csv", "id,size,colour,age,kind\n1,2,red,10,a\n2,NA,blue,20,b\n3,7,,60,a\n")
    learned = source("a.csv", streams).describe("train", ["x"])["x"]
    assert read("a.csv", streams)["x"] == [[2, 0, 1, 10], [4.5, 1, 0, 20], [7, 0, 0, 60]]
    assert "a.csv, line 3: the column size has no value" in caplog.text
    stored = replace(learned, encoding=json.loads(json.dumps(learned.encoding)))
    write("b.csv", "Age;note;colour;size\n;x;red;1\n5;y;green;0\n")
    later = source({"test": "b.csv"}, streams).open("test", {"x": stored})
    assert values(later)["x"] == [[1, 0, 1, 30], [0, 0, 0, 5]]
    assert later.width("x") == (3 if sparse else None)
    assert "b.csv, line 3: training never saw 'green' in the column colour" in caplog.text


def test_means_leave_out_the_held_out_rows():
    write("a.csv", "a,b\n" + "".join(f"{n * n},1\n" for n in range(20)))
    data = opened("a.csv", {"x": {"columns": "rest"}}, holdout={"test": 0.5})
    assert data.streams["x"].encoding["fill"] == np.mean(values(data)["x"], axis=0).tolist()


def test_a_target_is_not_made_up_unless_asked():
    write("a.csv", "a,y\n1,4\n2,\n")
    with pytest.raises(MalformedData, match="line 3: the column y has no value"):
        opened("a.csv", {"y": {}})
    assert read("a.csv", {"y": {"missing": "zero"}}) == {"y": [[4], [0]]}


def test_numbers_with_units_are_pointed_out(caplog):
    opened(write("a.csv", "x\n1 cm\n2.5 cm\n3 cm\n"), {"x": {}})
    assert "such as '1 cm', each an input of its own" in caplog.text


def test_text_columns_of_numbers_and_of_too_many_values():
    write("a.csv", "zip,name\n" + "".join(f"{10 - n % 2},n{n}\n" for n in range(1001)))
    assert read("a.csv", {"zip": {"text_columns": "zip"}})["zip"][:2] == [[0, 1], [1, 0]]
    with pytest.raises(ExpctlError, match="name has 1001 different values"):
        opened("a.csv", {"x": {"columns": "rest"}})


@pytest.mark.parametrize("piece", [1, 1000])
def test_rows_with_one_key_are_a_sequence(monkeypatch, piece):
    cache.clear()
    monkeypatch.setattr(delimited, "BLOCK_BYTES", piece)
    streams = {"x": {"columns": "rest", "sequence": True}, "kind": STREAMS["kind"]}
    write("a.csv", "who,t,kind\np,1,a\np,2,a\nq,3,b\nq,04,\nr,5,a\nr,6,b\ns,7,a\n")
    with pytest.raises(MalformedData, match="line 7: kind is no sequence"):
        opened("a.csv", streams, key_column="who")
    data = opened("a.csv", streams, key_column="who", max_errors=1)
    assert values(data)["x"] == [[[1], [2]], [[3], [4]], [[7]]]
    assert (names(data, "kind"), data.keys(np.arange(3))) == (list("aba"), list("pqs"))
    cells = data.cells(["t"])["t"]
    assert (cells.rows.tolist(), cells.offsets.tolist()) == (
        ["1", "2", "3", "04", "7"],
        [0, 2, 4, 5],
    )


def test_passed_columns_follow_the_records_of_a_holdout():
    write("a.csv", "id,x\n" + "".join(f"00{n},{n if n != 3 else 'bad'}\n" for n in range(20)))
    data = opened("a.csv", {"x": {}}, "test", holdout={"test": 0.5}, max_errors=1)
    assert data.cells(["id"])["id"].rows.tolist() == [f"00{x:.0f}" for (x,) in values(data)["x"]]


@pytest.mark.parametrize(
    ("separator", "decimal"), [(" ", "."), ("\t  ", ","), (",", "."), (", ", "."), (";", ",")]
)
def test_uci(separator, decimal):
    rows = [line.replace(".", "!").split(",") for line in CLEAN.splitlines()[1:]]
    text = "".join(f" {separator.join(row)}\r\n\n" for row in rows).replace("!", decimal)
    assert read(write("a.data", text), BY_POSITION) == EXPECTED


def parquet(**columns):
    pq.write_table(pa.table(columns), "a.parquet", row_group_size=2)
    return "a.parquet"


def test_parquet_columns_are_as_in_csv():
    kinds = pa.array(["oak", "ash", "oak"]).dictionary_encode()
    path = parquet(
        mass=[0.5, -2.25, 3], kind=kinds, price=[1234.5, 7, 0.125], __index_level_0__=[5, 6, 7]
    )
    assert read(path, STREAMS) == EXPECTED
    path = parquet(n=[1, None, 4], on=[True, False, True], c=["u", None, "v"], kind=[10, 9, 10])
    expected = [[1, 1, 1, 0], [2.5, 0, 0, 0], [4, 1, 0, 1]]
    assert read(path, STREAMS) == {"x": expected, "kind": EXPECTED["kind"]}


def test_parquet_lists():
    grid = [[[1, 2], [3, 4]], [[5, 6], [7, 8]], [[9, 0], [1, 2]]]
    frames = [[[1.0, 2.0]], [[3.0, 4.0], [5.0, 6.0]], [[7.0, 8.0]]]
    bags = [{"indices": [2], "values": [0.5]}, {"indices": [], "values": []}]
    path = parquet(
        grid=pa.array(grid, pa.list_(pa.list_(pa.uint8(), 2))),
        frames=frames,
        tags=[["b"], ["a", "b"], ["a"]],
        bags=[bags[:1], bags, bags[1:]],
    )
    streams = {
        "grid": {},
        "frames": {"sequence": True},
        "tags": {"sequence": True, "categorical": True},
        "bags": {"sequence": True, "sparse": True, "shape": 3},
    }
    data = opened(path, streams)
    found = values(data)
    assert (found["grid"], found["frames"]) == (grid, frames)
    assert found["bags"] == [[[0, 0, 0.5]], [[0, 0, 0.5], [0, 0, 0]], [[0, 0, 0]]]
    assert names(data, "tags") == [["b"], ["a", "b"], ["a"]]
    assert data.take(np.arange(1))["grid"].rows.dtype == np.uint8


def test_parquet_lists_of_another_length():
    path = parquet(x=[[1.0, 2.0], [3.0], None, [4.0, 5.0]])
    with pytest.raises(MalformedData, match="row 2: x has 1 values, not 2"):
        opened(path, {"x": {}})
    assert read(path, {"x": {}}, max_errors=2) == {"x": [[1, 2], [4, 5]]}
