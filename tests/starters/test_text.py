import csv
import json
from pathlib import Path

import numpy as np
import pytest

from expctl.config.yaml_files import read_yaml
from expctl.starters.language_model import is_prose
from tests.starters.samples import sound_start, table

WORDS = [
    "the",
    "a",
    "cat",
    "dog",
    "sat",
    "ran",
    "on",
    "under",
    "mat",
    "tree",
    "big",
    "small",
    "old",
    "NA",
]


def sentence(random):
    return " ".join(random.choice(WORDS, random.integers(4, 12)))


def scores():
    return json.loads(Path("out/results.json").read_text())["results"][1]["metrics"]


def test_a_text_column_is_read_for_its_words(cli):
    random = np.random.default_rng(0)
    moods = random.choice(["glad", "sad"], 200)
    table([f"{sentence(random)} {mood.upper()}!,{mood}" for mood in moods], "the review,mood")
    out = cli("init", "t.csv").out
    assert "Predicts mood, one of 2 classes, from 1 column of 200 rows." in out
    assert "the review is read as free text" in out and "left out" not in out
    table(["a new word and Sad!", "the cat sat glad!"], "the review", "new.csv")
    cli("t.yaml", "run_dir=out", "sgd.max_epochs=15", "write.data=new", "reader.files.new=new.csv")
    assert scores()["err"] == 0
    written = csv.DictReader(Path("out/write.csv").read_text("utf-8-sig").splitlines())
    assert [row["prediction"] for row in written] == ["sad", "glad"]


@pytest.mark.parametrize("others", [",size,colour", ",colour", ""])
def test_two_texts_beside_other_columns(cli, others):
    random = np.random.default_rng(0)
    cells = [f",{n % 7},{'rb'[n % 2]}" for n in range(60)]
    cells = [c if "size" in others else c[2:] * bool(others) for c in cells]
    rows = [f"{sentence(random)},{sentence(random)}{c},{random.normal():.2f}" for c in cells]
    out, reader = sound_start(cli, table(rows, f"title,body{others},price"))
    assert f"from {2 + others.count(',')} columns" in out
    assert [reader["streams"][name]["columns"] for name in ("text", "text2")] == [
        ["title"],
        ["body"],
    ]


@pytest.mark.slow
def test_a_plain_text_gives_a_language_model(cli):
    Path("verse.txt").write_text("So it goes,\nround and round again.\n\nAnd then?\n" * 30)
    assert "the next character of a text, from 1,380 characters" in cli("init", "verse.txt").out
    cli("verse.yaml", "run_dir=out")
    assert scores()["perplexity"] < 1.5  # Each character alone has 13.
    assert read_yaml("verse.yaml")["reader"]["split"] == {"time": True}
    assert "round and" in Path("out/generate.txt").read_text()


@pytest.mark.parametrize(
    ("line", "prose"),
    [
        ("{text}", True),
        ("word", True),
        ("{text}\tspam", False),
        ('"{text}, {text}",spam', False),
        ("# text = {text}\nOslo B-LOC\n", False),
        ("0.25", False),
    ],
)
def test_prose_is_told_from_columns(line, prose):
    random = np.random.default_rng(0)
    Path("a.txt").write_text("".join(line.format(text=sentence(random)) + "\n" for _ in range(99)))
    assert is_prose(Path("a.txt"), "utf-8") == prose


@pytest.mark.parametrize(
    ("flags", "says"),
    [([], "has 9 characters"), (["-l", "x"], "no --label"), (["--forecast", "2"], "for a table")],
)
def test_language_models_that_are_refused(cli, flags, says):
    Path("a.txt").write_text("too short")
    assert says in cli("init", "a.txt", "--task", "language", *flags, status=2).err
