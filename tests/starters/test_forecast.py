import csv
import json
from pathlib import Path

import numpy as np
import pytest

from tests.starters.samples import sound_start, table

DAYS = np.datetime64("2020-01-01") + np.arange(200)
SALES = np.arange(200) // 4 + np.resize([0, 1, 0, 2, 9, 12, 3], 200)


def shops():
    rows = enumerate(zip(DAYS, SALES, strict=True))
    return [f"{day},{shop},{n % 5},{sold}" for n, (day, sold) in rows for shop in "ab"]


@pytest.mark.slow
def test_a_forecast_beats_the_last_value_on_the_latest_period(cli):
    table([f"{day},{sold}" for day, sold in zip(DAYS, SALES, strict=True)][::-1], "day,sold")
    out = cli("init", "t.csv", "--forecast", "3").out
    assert "Predicts the next 3 values of sold, from 2 columns of 200 rows." in out
    cli("t.yaml", "run_dir=out", "sgd.max_epochs=15")
    written = list(csv.DictReader(Path("out/write.csv").read_text("utf-8-sig").splitlines()))
    now = np.searchsorted(DAYS, np.array([row["day"] for row in written], "M8[D]"))
    assert sorted(now) == list(range(197 - len(now), 197))
    truth = SALES[now[:, None] + [1, 2, 3]]
    predicted = [[float(row[f"prediction.{n}"]) for n in range(3)] for row in written]
    scores = json.loads(Path("out/results.json").read_text())["results"][1]["metrics"]
    assert scores["naive_mae"] == pytest.approx(abs(truth - SALES[now, None]).mean())
    assert scores["mae"] == pytest.approx(abs(truth - predicted).mean(), rel=1e-3)
    assert scores["mae"] < scores["naive_mae"] / 3


@pytest.mark.parametrize("horizon", [1, 4])
def test_several_series_and_labels(cli, horizon):
    path = table([*shops(), ",a,1,1", "2021-01-01,,1,1"], "day,shop,price,sold")
    flags = ["--forecast", str(horizon), "--group", "shop", "-l", "sold", "-l", "price"]
    _, reader = sound_start(cli, path, *flags)
    assert reader["window"] == {"length": 40, "horizon": horizon, "series": "shop"}
    assert reader["split"] == {"time": "day"} and "features" not in reader["streams"]


@pytest.mark.parametrize(
    ("head", "line", "split", "features"),
    [
        ("v", "{v}", None, False),
        ("year,v", "{year},{v}", {"time": "year"}, False),
        ("year,rain,v", "{year},{v}.5,{v}", {"time": "year"}, True),
    ],
)
def test_a_series_without_dates(cli, head, line, split, features):
    rows = [line.format(year=2020 - n, v=v) for n, v in enumerate(SALES[:80])]
    _, reader = sound_start(cli, table(rows, head), "--forecast", "1")
    assert reader.get("split") == split and ("features" in reader["streams"]) == features


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--forecast 2", "400 rows but only 200 times in day; name the column"),
        ("--forecast 0", "from 1"),
        ("--forecast 100 --group shop", "too few rows"),
        ("--forecast 500 --group shop", "its longest series has 200"),
        ("--forecast 2 --time false", "cannot be false"),
        ("--forecast 2 -l shop", "shop holds text"),
    ],
)
def test_forecasts_that_are_refused(cli, flags, says):
    path = table(shops(), "day,shop,price,sold")
    assert says in " ".join(cli("init", path, *flags.split(), status=2).err.split())


def test_months_that_run_backwards_are_refused(cli):
    path = table([f"{2020 - n // 12},{12 - n % 12},{n}" for n in range(80)], "year,month,v")
    assert "do not rise" in cli("init", path, "--forecast", "1", status=2).err
