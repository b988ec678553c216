"""A table is read as it is meant, or refused by line."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.formats.table.delimited import rows as delimited
from expctl.data.formats.table.delimited import survey as delimited_survey
from expctl.data.parsing import cache
from tests.data.helpers import names, opened, read, source, values, write

LABEL = {"k": {"categorical": True}}
STREAMS = {"x": {"columns": "rest"}, **LABEL}


def table(header, rows, name="a.csv"):
    return write(name, "".join(f"{line}\n" for line in [header, *rows]))


def with_roles(files, streams, roles, data_set="train", **keys):
    reader = source(files, streams, **keys).for_model(roles, ())
    return reader.open(data_set, reader.describe(data_set, streams))


# Labels.


@pytest.mark.parametrize("missing", ["", "NA", "N/A", "NaN"])
def test_a_missing_label_is_no_class(missing):
    table("x,k", ["1,[masked]", f"2,{missing}", "3,-"])
    with pytest.raises(MalformedData, match="line 3: k has no label"):
        opened("a.csv", STREAMS)
    assert names(opened("a.csv", STREAMS, max_errors=1), "k") == ["[masked]", "-"]


def test_a_mapping_file_makes_na_a_class():
    streams = {"k": {"categorical": True, "label_mapping_file": write("m.txt", "NA\nEU\n")}}
    assert read(table("k", ["EU", "NA"]), streams)["k"] == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["1", '"1,000"', "10", '"10,000"'], 4), (["1", "1.000", "10"], 3), (["1", "1.0", "2.00"], 2)],
)
def test_thousands_are_not_decimals(labels, classes):
    table("x,k", [f"1,{label}" for label in labels])
    assert len(opened("a.csv", STREAMS).streams["k"].labels) == classes


@pytest.mark.parametrize("gap", ["3,,b", "3,4,", "3,4,NA"])
def test_a_target_of_several_columns_is_not_filled(gap):
    streams = {"x": {}, "y": {"columns": ["p", "q"]}}
    roles = {"x": "input", "y": "target"}
    table("x,p,q", ["1,2,a", gap, "5,6,b"])
    with pytest.raises(MalformedData, match=r"line 3: the column \w has no value"):
        with_roles("a.csv", streams, roles)
    assert values(with_roles("a.csv", streams, roles, max_errors=1))["y"] == [[2, 1, 0], [6, 0, 1]]


@pytest.mark.parametrize("columns", ["rest", ["a", "y"]])
def test_a_stream_gets_no_copy_of_another(columns):
    streams = {"x": {"columns": columns}, "y": {"columns": "rest" if columns == "rest" else "y"}}
    with pytest.raises(ExpctlError, match="x and y both get the column"):
        with_roles(table("a,y", ["1,2"]), streams, {"x": "input", "y": "target"})


# Rows.


@pytest.mark.parametrize("mark", [",", "\t"])
def test_stray_quotes_swallow_no_rows(mark):
    notes = ["tall"] * 100
    notes[10], notes[90] = '"tall', 'tall"'
    table(mark.join(["x", "note", "k"]), [mark.join([str(n), t, "a"]) for n, t in enumerate(notes)])
    streams = {"x": {}, **LABEL}
    with pytest.raises(MalformedData, match=r"line 12: a quote .* reader\.quotes=false"):
        opened("a.csv", streams, max_errors=5)
    assert read("a.csv", streams, quotes=False)["x"] == [[n] for n in range(100)]


def test_a_cell_may_have_several_lines_and_any_length():
    limit = csv.field_size_limit()
    table("x,note,k", ['1,"one, two,\nand three",a', "", f"2,{'long ' * 50_000},b"])
    assert read("a.csv", {"x": {}})["x"] == [[1], [2]]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("rows", [["A1,6,own", "A2,48,rent", "A3,9,rent"], ["a,u", "b,u", "a,v"]])
def test_a_first_row_of_data_is_no_header(rows):
    write("a.csv", "\n".join(rows))
    streams = {"k": {"columns": [0], "categorical": True}}
    with pytest.raises(MalformedData, match="line 1: expected a header"):
        opened("a.csv", streams)
    assert len(opened("a.csv", streams, header=False)) == 3
    assert len(opened("a.csv", streams, header=True)) == 2


@pytest.mark.parametrize("word", ["Total", "Grand Total", "Summe", ""])
def test_a_total_is_not_trained_on(word):
    table("name,x,y", [*(f"n{n},{n},{n * n}" for n in range(1, 11)), f"{word},55,385"])
    streams = {"x": {}, "y": {}}
    with pytest.raises(MalformedData, match="line 12: this looks like a total"):
        opened("a.csv", streams)
    assert len(opened("a.csv", streams, max_errors=1)) == 10
    assert len(opened("a.csv", streams, keep_totals=True)) == 11


def test_a_row_that_is_merely_called_total_is_data():
    table("firm,x", ["Shell,3", "Total,4", *(f"f{n},{n}" for n in range(5))])
    assert len(opened("a.csv", {"x": {}})) == 7


def test_a_repeated_header_is_no_record():
    with pytest.raises(MalformedData, match="line 3: this row repeats the header"):
        opened(table("c,k", ["u,a", "c,k", "v,b"]), STREAMS)


@pytest.mark.parametrize("piece", [4, 1 << 20])
def test_interleaved_keys_are_refused(monkeypatch, piece):
    cache.clear()
    monkeypatch.setattr(delimited, "BLOCK_BYTES", piece)
    table("who,x", ["p,1", "q,2", "p,3", "q,4"])
    with pytest.raises(MalformedData, match="line 4: the key 'p' comes again"):
        opened("a.csv", {"x": {"sequence": True}}, key_column="who", max_errors=9)


def test_a_column_is_judged_by_all_its_cells():
    table("c,x", [*([",1"] * 1500), "u,1", "v,1"])
    assert read("a.csv", {"c": {}})["c"][-3:] == [[0, 0], [1, 0], [0, 1]]
    table("c,x", [*(["unknown,1"] * 1500), *(f"{n}.5,1" for n in range(100))])
    with pytest.raises(MalformedData, match=r"line 2: .* 'unknown'.* reader\.missing_values"):
        opened("a.csv", {"c": {}})
    found = read("a.csv", {"c": {"missing": "mean"}}, missing_values=["unknown"])["c"]
    assert (found[0], found[-1]) == ([50], [99.5])


@pytest.mark.parametrize("mark", [",", ";", "\t"])
def test_one_decimal_comma_makes_no_thousands_elsewhere(mark):
    table(f"a{mark}b", [f'6.555{mark}"0,5"', f"7.125{mark}1"])
    with pytest.raises(MalformedData, match=r"line 2: .*'6\.555'.* reader\.decimal"):
        opened("a.csv", {"a": {}})


@pytest.mark.parametrize(
    "content",
    [
        '"x","k"\n"1",0.5,"a"\n"2",7,"b"\n',
        '"","x","k"\n"1",0.5,"a"\n"2",7,"b"\n',
        "x\tk\nMazda\t0.5\ta\nFiat\t7\tb\n",
    ],
)
def test_row_names_as_r_writes_them(content):
    assert read(write("a.csv", content), STREAMS) == {"x": [[0.5], [7]], "k": [[1, 0], [0, 1]]}


def test_quoted_words_between_spaces():
    write("a.data", '1.5  "ford torino"\n2\t"amc rebel sst"\n')
    data = opened("a.data", {"x": {"columns": [0]}, "k": {"columns": [1], "categorical": True}})
    assert names(data, "k") == ["ford torino", "amc rebel sst"]


def test_many_skipped_rows_get_a_few_lines_and_a_count(caplog):
    opened(table("x,k", ["1,a", *(["2,"] * 2000)]), STREAMS, max_errors=2000)
    assert len(caplog.records) == 11
    assert "2,000 of 2,001 records" in caplog.records[-1].message


@pytest.mark.parametrize("small", [0, 1 << 20])
def test_records_know_their_data_rows(monkeypatch, small):
    monkeypatch.setattr(cache, "SMALL", small)
    write("a.csv", 'Title\n\nx,n,k\n1,,a\n\n3,,\n4,"two\nlines",b\n,,\n6,,a\n')
    for _ in range(2):
        monkeypatch.setattr(delimited_survey, "_remembered", {})
        rows, count = opened("a.csv", {"x": {}, **LABEL}, max_errors=1).table_rows()
        assert (rows.dense().tolist(), count) == ([1, 4, 6], 6)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(("name", "header"), [("a.csv", "x,k\n"), ("a.data", "")])
def test_another_encoding(encoding, name, header):
    write(name, f"{header}1,élan\n2,Øl\n".encode(encoding))
    streams = {"k": {"columns": [1], "categorical": True}}
    with pytest.raises(MalformedData, match=r"line \d: .* reader\.encoding"):
        opened(name, streams)
    streams["k"]["label_mapping_file"] = write("m.txt", "Øl\nélan\n".encode(encoding))
    assert names(opened(name, streams, encoding=encoding), "k") == ["élan", "Øl"]


def test_a_label_map_is_written_as_the_reader_reads_it(cli):
    write("a.csv", "k\nélan\n".encode("cp1252"))
    write(
        "e.yaml",
        "command: create_label_map\nreader:\n  files: {train: a.csv}\n  encoding: cp1252\n"
        "  streams: {k: {categorical: true, label_mapping_file: m.txt}}\n",
    )
    cli("e.yaml")
    assert Path("m.txt").read_text("cp1252") == "élan\n"


# What is learned from which records.

HOLDOUT = {"holdout": {"test": 0.25}}
ROLES = {"x": "input", "site": "input", "k": "target"}


def with_a_held_out_row(usual, rare):
    """Eight rows, of which one of the two in `test` is rare."""
    table("n", map(str, range(8)))
    held = int(read("a.csv", {"n": {}}, "test", **HOLDOUT)["n"][0][0])
    table("n,c,site,k", [f"{n},{rare if n == held else usual}" for n in range(8)])


@pytest.mark.parametrize("declared", [False, True])
def test_inputs_learn_nothing_from_held_out_records(declared):
    with_a_held_out_row("u,north,a", "rare,east,b")
    streams = {"x": {"columns": ["c"]}, "site": {"categorical": True}, "k": {"categorical": True}}
    if declared:
        streams["x"]["shape"] = streams["site"]["shape"] = [2]
    data = with_roles("a.csv", streams, ROLES, "test", **HOLDOUT)
    assert data.streams["x"].encoding["categories"] == [["u"]]
    assert (data.streams["site"].labels, data.streams["k"].labels) == (("north",), ("a", "b"))
    onehot = [[0, 0], [1, 0]] if declared else [[0], [1]]
    assert values(data) == {"x": onehot, "site": onehot, "k": [[0, 1], [1, 0]]}


def test_a_mapping_file_closes_the_classes_of_an_input():
    with_a_held_out_row("u,north,a", "u,east,a")
    streams = {"site": {"categorical": True, "label_mapping_file": write("m.txt", "north\n")}}
    with pytest.raises(MalformedData, match="site has the label 'east'"):
        with_roles("a.csv", streams, ROLES, "test", **HOLDOUT)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_text_column_that_is_empty_in_train(sparse):
    with_a_held_out_row(",north,a", "rare,north,a")
    streams = {"x": {"columns": ["c", "site"], "sparse": sparse}}
    assert values(with_roles("a.csv", streams, ROLES, "test", **HOLDOUT))["x"] == [[1], [1]]
    with pytest.raises(ExpctlError, match=r"c \(text\) has no value in any record of train"):
        with_roles("a.csv", {"x": {"columns": ["c"]}}, ROLES, **HOLDOUT)


# Parquet.


@pytest.mark.parametrize("order", [("a.csv", "a.parquet"), ("a.parquet", "a.csv")])
def test_booleans_are_alike_in_csv_and_parquet(order):
    table("x,k", ["TRUE,false", "FALSE,true"])
    pq.write_table(pa.table({"x": [True, False], "k": [False, True]}), "a.parquet")
    files = dict(zip(("train", "test"), order, strict=True))
    assert read(files, STREAMS, "test") == {"x": [[1], [0]], "k": [[1, 0], [0, 1]]}


def test_nanosecond_times():
    times = pa.array([1, 2, 10**9], pa.timestamp("ns"))
    pq.write_table(pa.table({"k": times, "x": [1, 2, 3]}), "a.parquet")
    data = opened("a.parquet", STREAMS, key_column="k")
    assert len(set(data.keys(np.arange(3)))) == len(data.streams["k"].labels) == 3


def test_tensors():
    tensors = np.arange(12.0).reshape(2, 2, 3)
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)
    pq.write_table(pa.table({"x": column}), "a.parquet")
    assert read("a.parquet", {"x": {}})["x"] == tensors.tolist()


def test_a_folder_of_parts_is_one_table():
    pq.write_to_dataset(pa.table({"x": [1, 2, 3], "k": ["b", "a", "b"]}), "parts", ["k"])
    write("parts/_SUCCESS", "")
    data = opened("parts", STREAMS)
    assert (values(data)["x"], names(data, "k")) == ([[2], [1], [3]], ["a", "b", "b"])


def test_a_folder_of_data_sets_is_not_one_table():
    Path("sets").mkdir()
    for name in ("train", "test"):
        pq.write_table(pa.table({"x": [1]}), f"sets/{name}-00000.parquet")
    with pytest.raises(ExpctlError, match="look like different data sets"):
        opened("sets", {"x": {}})
