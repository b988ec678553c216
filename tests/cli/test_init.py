import csv
import json
from pathlib import Path

import numpy as np
import pytest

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
        (["-o", "taken.yaml"], "--force"),
    ],
)
def test_refusals(cli, arguments, says):
    Path("taken.yaml").write_text("mine")
    assert says in cli("init", houses(), *arguments, status=2).err
    assert [path.read_text() for path in Path().glob("*.yaml")] == ["mine"]
