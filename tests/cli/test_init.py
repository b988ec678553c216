import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from expctl.config.yaml_files import read_yaml


def houses(path="houses.csv", delimiter=","):
    """price = 3000·area, and 50,000 more by the sea; `kind` tells which are above 300,000."""
    random = np.random.default_rng(0)
    with Path(path).open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file, delimiter=delimiter)
        table.writerows(
            [["Houses"], [], ["HouseId", "owner", "area", "place", "year", "price", "kind"]]
        )
        for n in range(200):
            area, place = int(random.integers(40, 160)), random.choice(["sea", "town"])
            price = 3000 * area + 50_000 * (place == "sea")
            kind = "" if n == 7 else ["cheap", "dear"][int(price > 300_000)]
            table.writerow([n * 37 % 211, f"owner {n}", area, place, 2020, price, kind])
    return path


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


def test_the_starter_and_its_sweep_are_sound(cli):
    cli("init")
    assert "Network of train, test, write" in cli("check", "experiment.yaml").out
    head, mark, sweep = Path("experiment.yaml").read_text().partition("# sweep:")
    Path("experiment.yaml").write_text(head + (mark + sweep).replace("# ", ""))
    assert "a tpe search of 20 trials" in cli("check", "experiment.yaml").out


def test_names_stay_text(cli):
    rows = "".join(f"{n},{n * n % 7},{n % 2}\n" for n in range(30))
    Path("a: b #1.csv").write_text(f'"x: [1], #y","no","${{oc.env:HOME}}\n2"\n{rows}')
    cli("init", "a: b #1.csv", "-o", "x.yaml")
    assert ["features", "[1]", "input"] in [
        r.split() for r in cli("check", "x.yaml").out.split("\n")
    ]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--label", "prize"], "did you mean price?"),
        (["--label", "owner"], "too many for classes"),
        (["--label", "year"], "never changes"),
        (["--task", "regression"], "regression needs numbers"),
        (["--label", "price", "--label", "kind"], "predicts one column"),
        (["reader.shuffle=false"], "it takes encoding"),
        (["reader.encoding=nothing"], "no text encoding"),
        (["-o", "taken.yaml"], "--force"),
    ],
)
def test_refusals(cli, arguments, says):
    Path("taken.yaml").write_text("mine")
    assert says in cli("init", houses(), *arguments, status=2).err
    assert [path.read_text() for path in Path().glob("*.yaml")] == ["mine"]


def pictures(folder, count=20, size=(10, 8)):
    """Noise, which is redder in `red` and bluer in `train`."""
    random = np.random.default_rng(0)
    for name, tint in (("red", [120, 0, 0]), ("train", [0, 0, 120])):
        Path(folder, name).mkdir(parents=True)
        for n in range(count):
            pixels = random.integers(0, 130, (*size, 3)) + tint
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, name, f"{n}.png"))
    return folder


def test_pictures_to_onnx(cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    Path(pictures("my photos"), "red", "broken.jpg").write_text("<html>")
    assert "one of 2 classes from 40 pictures" in cli("init", "my photos/").out
    cli("my photos.yaml", "run_dir=out", "sgd.max_epochs=15")
    written = list(csv.DictReader(Path("out/write.csv").read_text("utf-8-sig").splitlines()))
    assert written and all(row["key"].startswith(row["prediction"]) for row in written)
    image = [np.asarray(Image.open(f"my photos/{name}/0.png"), "f4") for name in ("red", "train")]
    (shares,) = onnxruntime.InferenceSession("out/export.onnx").run(None, {"image": image})
    assert shares.argmax(axis=1).tolist() == [0, 1]


def test_subfolders_that_are_data_sets_are_not_classes(cli):
    pictures("all/Train", 6, (300, 400))
    pictures("all/val", 1)
    Path(pictures("other", 1), "red").rename("all/test")
    assert "all/test is left out" in cli("init", "all").out
    reader = read_yaml("all.yaml")["reader"]
    assert reader["files"] == {
        "train": "${config_dir}/all/Train",
        "validation": "${config_dir}/all/val",
    }
    assert (reader["holdout"], reader["streams"]["image"]["shape"]) == ({"test": 0.15}, [48, 64, 3])
    cli("check", "all.yaml")
    assert "a subfolder for each class" in cli("init", "all/test", status=2).err


def trips(line="{word}\t{tag}"):
    """A city is tagged by the word before it."""
    random, lines = np.random.default_rng(0), []
    for _ in range(60):
        for n, way in enumerate(random.permutation(["from", "to"])):
            city = random.choice(["Oslo", "Rome", "Bern"])
            lines += [line.format(n=2 * n + 1, word=way, tag="O")]
            lines += [line.format(n=2 * n + 2, word=city, tag=way.upper())]
        lines.append("")
    return "\r\n".join(lines)


def test_sentences_to_tags(cli):
    Path("trips.conll").write_text(trips() + "\nuntagged\n")
    out = cli("init", "trips.conll").out
    assert "one of 3 tags for each word, from 60 sentences" in out and "line 301" in out
    Path("new.txt").write_text("to\nOslo\nfrom\nRome\n")
    cli(
        "trips.yaml",
        "run_dir=out",
        "sgd.max_epochs=20",
        "write.data=new",
        "reader.files.new=new.txt",
    )
    written = list(csv.DictReader(Path("out/write.csv").read_text("utf-8-sig").splitlines()))
    assert [row["words"] for row in written] == ["to", "Oslo", "from", "Rome"]
    assert [row["prediction"] for row in written] == ["O", "TO", "O", "FROM"]


@pytest.mark.parametrize(
    ("name", "line", "flags", "columns"),
    [
        ("a.conllu", "{n}\t{word}\t_\t{tag}\t_", [], [1, 3]),
        ("a.conll", "{n}\t{word}\t_\t{tag}\t_\t_\t0\troot\t_\t_", [], [1, 3]),
        ("a.txt", "{n}\t{word}\t_\t{tag}\t_\t_\t0\troot\t_\t_", [], [1, 3]),
        ("a.conll", "{n} {word} {tag}", [], [1, -1]),
        ("a.txt", "{word} {tag} x", ["--task", "tagging", "--label", "1"], [0, 1]),
    ],
)
def test_the_columns_of_words_and_tags(cli, name, line, flags, columns):
    Path(name).write_text(trips(line))
    cli("init", name, *flags)
    assert [s["column"] for s in read_yaml("a.yaml")["reader"]["streams"].values()] == columns
    assert "[3] along steps" in cli("check", "a.yaml").out


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.txt", trips("{word} {tag}"), "add --task tagging"),
        ("a.conll", trips("{word} {tag} _"), "these are not tags"),
        ("a.conll", trips("{word}"), "line 1: expected 2 columns"),
        ("a.conll", trips().replace("\r\n\r\n", "\n"), "no empty lines"),
    ],
    ids=range(4),
)
def test_sentences_that_are_refused(cli, name, text, says):
    Path(name).write_text(text)
    assert says in cli("init", name, status=2).err


def table(rows, head="a,b,kind", name="t.csv", encoding="utf-8"):
    Path(name).write_text("".join(f"{line}\n" for line in [head, *rows] if line), encoding)
    return name


def sound_start(cli, *arguments):
    """What init says of a file whose experiment passes the check, and that experiment's reader."""
    out = cli("init", *arguments, "-o", "t.yaml").out
    cli("check", "t.yaml")
    return out, read_yaml("t.yaml")["reader"]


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


@pytest.mark.parametrize("told", ["--encoding=cp1252", "reader.encoding=cp1252"])
def test_it_is_told_the_encoding(cli, told):
    table((f"{n % 3},{n % 7},{['thé', 'café'][n % 2]}" for n in range(30)), encoding="cp1252")
    assert "--encoding" in cli("init", "t.csv", status=2).err
    out, reader = sound_start(cli, "t.csv", told)
    assert "classes are café, thé." in out and reader["encoding"] == "cp1252"


def test_numbers_that_are_unknown_or_ambiguous(cli):
    table(f"{'unknown' if n < 30 else n / 4},{n % 7},{'ab'[n % 2]}" for n in range(60))
    out, reader = sound_start(cli, "t.csv")
    assert "2 columns of 60 rows" in out and reader["missing_values"] == ["unknown"]
    table((f'{n % 7},"{n + 1},250"' for n in range(30)), "a,price", "u.csv")
    assert "reader.decimal" in cli("init", "u.csv", status=2).err
    assert "a number, from 1 column of 30 rows" in cli("init", "u.csv", "reader.decimal=.").out


def test_data_sets_under_other_names_and_in_wrappers(cli):
    pictures("all/archive/training_set/training_set", 6)
    pictures("all/archive/test_set", 1)
    out, reader = sound_start(cli, "all")
    assert "The classes are red, train." in out
    assert reader["files"] == {
        "train": "${config_dir}/all/archive/training_set/training_set",
        "test": "${config_dir}/all/archive/test_set",
    }


def test_folders_that_could_be_either(cli):
    for day in ("monday", "friday"):
        Path(pictures(f"all/{day}", 3), "train").rename(f"all/{day}/blue")
    assert "--label 1 or --label 2" in cli("init", "all", status=2).err
    assert "The classes are blue, red." in sound_start(cli, "all", "--label", "2")[0]


def test_pictures_of_twelve_bits(cli):
    for n in range(12):
        Path(f"scans/{n % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), 300 * n, np.uint16)).save(f"scans/{n % 2}/{n}.png")
    assert sound_start(cli, "scans")[1]["streams"]["image"]["pixel_range"] == [0, 4095]
