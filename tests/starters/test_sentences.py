import csv
from pathlib import Path

import numpy as np
import pytest

from expctl.config.yaml_files import read_yaml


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


@pytest.mark.parametrize(("line", "score"), [("{word} {tag}", "f1"), ("{word} B-{tag}", "span_f1")])
def test_entities_are_scored_whole(cli, line, score):
    Path("a.conll").write_text(trips(line).replace("B-O", "O"))
    cli("init", "a.conll")
    assert read_yaml("a.yaml")["network"]["metrics"] == ["err", score]
    cli("check", "a.yaml")
