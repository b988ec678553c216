"""create_label_map and write_word_and_class."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.data.word_classes import classes_of
from tests.actions.tools import experiment, results

TABLE = """
    command: create_label_map
    reader:
      files: {train: train.csv}
      streams: {x: {columns: [size]}, kind: {categorical: true}}
"""
WORDS = """
    command: words
    words: {action: write_word_and_class, input_path: text.txt, vocab_size: 4, classes: 2}
"""
TEXT = "a a a a a b\na b a b c c\na b d\n"


@pytest.fixture(autouse=True)
def _files():
    Path("train.csv").write_text('size,kind\n1,pear\n2,"fig, wild"\n3,apple\n4,pear\n')
    Path("text.txt").write_text(TEXT)


def test_labels_are_sorted_and_include_the_held_out(cli):
    cli(experiment(TABLE), "reader.holdout.test=0.5")
    assert Path("out/create_label_map.txt").read_text() == "apple\nfig, wild\npear\n"


def test_labels_come_from_the_data_set_that_is_named(cli):
    Path("more.csv").write_text("size,kind\n1,10\n2,9\n")
    cli(experiment(TABLE), "reader.files.more=more.csv", "create_label_map.data=more")
    assert Path("out/create_label_map.txt").read_text() == "9\n10\n"


def test_a_streams_own_mapping_file_is_made_once(cli):
    arguments = experiment(TABLE), "reader.streams.kind.label_mapping_file=kinds.txt"
    cli(*arguments)
    assert Path("kinds.txt").read_text() == "apple\nfig, wild\npear\n"
    Path("kinds.txt").write_text("pear\napple\n")
    assert "kinds.txt lacks fig, wild" in cli(*arguments).err
    assert Path("kinds.txt").read_text() == "pear\napple\n"


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("stream=x", "categorical: true"),
        ("stream=kinds", "did you mean kind"),
        ("data=other", "no data set other"),
        ("output_path=train.csv", "would overwrite"),
    ],
)
def test_label_map_refusals(cli, key, words):
    assert words in cli(experiment(TABLE), f"create_label_map.{key}", status=2).err


@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff</s> a a a a a\tb </s>\r\n\r\n a b a b c c </s>\r\n</s> a b d"]
)
def test_words_and_classes(cli, text):
    Path("text.txt").write_text(text, encoding="utf-8")
    cli(experiment(WORDS))
    # The roots of 8, 4, 3 and 3 add up to 34%, 58%, 79% and 100% of their sum.
    assert Path("out/words.vocab.txt").read_text().splitlines() == [
        "     0\t     8\ta\t0",
        "     1\t     4\tb\t1",
        "     2\t     3\t</s>\t1",
        "     3\t     3\t<unk>\t1",
    ]
    assert Path("out/words.word_to_class.txt").read_text() == "0\n1\n1\n1\n"
    assert Path("out/words.class_to_index.txt").read_text() == "0\n1\n"


def test_without_classes_the_vocabulary_is_sorted_and_still_cut(cli):
    cli(experiment(WORDS), "words.classes=0", "words.vocab_size=3")
    lines = Path("out/words.vocab.txt").read_text().splitlines()
    assert [line.split()[1:] for line in lines] == [
        ["3", "</s>", "0"],
        ["7", "<unk>", "0"],
        ["8", "a", "0"],
    ]
    assert results()["words"]["files"] == ["out/words.vocab.txt"]


def test_a_vocabulary_is_read_and_written_in_the_readers_encoding(cli):
    Path("text.txt").write_text(TEXT.replace("a", "ä"), encoding="cp1252")
    cli(experiment(WORDS), "++reader.encoding=cp1252")
    assert Path("out/words.vocab.txt").read_text("cp1252").split()[:3] == ["0", "8", "ä"]


def test_too_few_words_are_explained(cli):
    assert "lower cutoff" in cli(experiment(WORDS), "words.cutoff=5", status=1).err


@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=30), st.data())
def test_no_class_is_empty(counts, data):
    classes = data.draw(st.integers(1, len(counts)))
    found = classes_of(sorted(counts, reverse=True), classes)
    assert found == sorted(found)
    assert set(found) == set(range(classes))
