import csv
from pathlib import Path

import numpy as np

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


def table(rows, head="a,b,kind", name="t.csv", encoding="utf-8"):
    Path(name).write_text("".join(f"{line}\n" for line in [head, *rows] if line), encoding)
    return name


def sound_start(cli, *arguments):
    """What init says of a file whose experiment passes the check, and that experiment's reader."""
    out = cli("init", *arguments, "-o", "t.yaml").out
    cli("check", "t.yaml")
    return out, read_yaml("t.yaml")["reader"]
