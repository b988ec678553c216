import csv
import json
from pathlib import Path

import pytest

from expctl.config.yaml_files import read_yaml
from tests.starters.samples import houses, sound_start, table


def score(metric):
    results = json.loads(Path("out/results.json").read_text())["results"]
    return results[1]["metrics"][metric]


@pytest.mark.slow
def test_classification(cli):
    out = cli("init", houses(delimiter=";")).out
    assert "Predicts kind, one of 2 classes, from 3 columns of 199 rows." in out
    reader = read_yaml("houses.yaml")["reader"]
    assert reader["streams"]["features"]["exclude"] == ["HouseId", "owner", "year"]
    cli("houses.yaml", "run_dir=out", "sgd.max_epochs=20")
    assert score("err") < 0.15
    written = list(csv.DictReader(Path("out/write.csv").read_text("utf-8-sig").splitlines()))
    assert {row["prediction"] for row in written} == {"cheap", "dear"}
    assert "HouseId" in written[0]


def test_regression_in_the_targets_own_unit(cli):
    cli("init", houses(), "--label", "PRICE", "-o", "lab/x.yaml")
    cli("lab/x.yaml", "run_dir=out", "sgd.max_epochs=25")
    assert score("mae") < 10_000  # guessing the mean gives about 90,000


def test_names_stay_text(cli):
    rows = "".join(f"{n},{n * n % 7},{n % 2}\n" for n in range(30))
    Path("a: b #1.csv").write_text(f'"x: [1], #y","no","${{oc.env:HOME}}\n2"\n{rows}')
    cli("init", "a: b #1.csv", "-o", "x.yaml")
    assert ["features", "[1]", "input"] in [
        r.split() for r in cli("check", "x.yaml").out.split("\n")
    ]


def test_a_sorted_table_is_judged_by_all_its_rows(cli):
    rows = [f"{n // 21_000},{'abc'[n // 21_000]}" for n in range(42_050)]
    out, _ = sound_start(cli, table(rows, "dose,kind"))
    assert "one of 3 classes, from 1 column of 42,050 rows" in out
    assert "The classes are a, b, c." in out


@pytest.mark.parametrize(
    ("labels", "says"),
    [
        (["elm", "oak", "NA", ""], ["of 20 rows", "classes are elm, oak.", "skipped for no label"]),
        (["1", "1.0", "2", "N/A"], ["of 30 rows", "classes are 1, 2."]),
        (["1", "10", '"1,000"', '"10,000"'], ["one of 4 classes", "of 40 rows"]),
        (["-", "[masked]", "None", "x"], ["one of 4 classes", "of 40 rows"]),
    ],
)
def test_rows_and_classes_are_the_readers(cli, labels, says):
    out, _ = sound_start(cli, table(f"{n % 7},{n % 3},{labels[n % 4]}" for n in range(40)))
    assert [part for part in says if part not in out] == []


@pytest.mark.parametrize(
    ("head", "row", "left_out"),
    [
        ("celsius,fahrenheit", "{n},{y}", None),
        ("dose,noise,response", "{n},{noise},{y}", None),
        ("step,kind", "{n},{kind}", None),
        ("sample,noise,response", "{n},{noise},{y}", ["sample"]),
        ("tree,noise,kind", "{n},{noise},{kind}", ["tree"]),
        ("", "{n},{noise},{y}", [0]),
    ],
)
def test_a_column_that_counts(cli, head, row, left_out):
    rows = [row.format(n=n, y=1.8 * n + 32, noise=n % 7, kind="ab"[n // 15]) for n in range(30)]
    _, reader = sound_start(cli, table(rows, head))
    assert reader["streams"]["features"].get("exclude") == left_out


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("t.csv", "", "p{a},{b}.5,{kind}"),
        ("t.data", "", "{a},{b}.5,{kind}"),
        ("t.data", "a,b,kind", "{a},{b}.5,{kind}"),
        ("t.data", "", '{a}   {b}.5\t"{kind} tree"'),
        ("t.txt", '"a" "b" "kind"', '"{n}" {a} {b}.5 "{kind} tree"'),
        ("t.dat", "a b kind", "{a} {b}.5 {kind}"),
        ("t.txt", "", "{a}\tNew {b}\t{kind} tree"),
    ],
)
def test_tables_with_other_names_and_no_header(cli, name, head, row):
    rows = [row.format(n=n + 1, a=n % 3, b=n % 7, kind=["elm", "oak"][n % 2]) for n in range(30)]
    out, _ = sound_start(cli, table(rows, head, name))
    assert "one of 2 classes, from 2 columns of 30 rows" in out


def test_a_header_of_years_is_not_taken_for_data(cli):
    table((f"{n % 3},{n % 7},{'ab'[n % 2]}" for n in range(30)), "2001,2002,kind")
    assert "reader.header" in cli("init", "t.csv", status=2).err
    assert "kind, one of 2" in sound_start(cli, "t.csv", "reader.header=true")[0]


def test_numbers_that_are_unknown_or_ambiguous(cli):
    table(f"{'unknown' if n < 30 else n / 4},{n % 7},{'ab'[n % 2]}" for n in range(60))
    out, reader = sound_start(cli, "t.csv")
    assert "2 columns of 60 rows" in out and reader["missing_values"] == ["unknown"]
    table((f'{n % 7},"{n + 1},250"' for n in range(30)), "a,price", "u.csv")
    assert "reader.decimal" in cli("init", "u.csv", status=2).err
    assert "a number, from 1 column of 30 rows" in cli("init", "u.csv", "reader.decimal=.").out
