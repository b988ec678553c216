import gzip
import json
import re
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from expctl.actions.context.inherited_streams import inherited
from expctl.core.errors import ExpctlError, MalformedData, Refusal
from expctl.data.encoders.tokens import bpe, pretrained
from expctl.data.encoders.tokens.encoder import Tokens, tokenizer_of
from expctl.data.formats.text import runs
from expctl.data.parsing import cache
from tests.data.helpers import names, opened, source, write

NOTES = 'note,label\nthe cat sat,a\nNA,b\n"the dog,\nNULL",a\n,b\n'
VERSE = "To be, or not to be,\nthat is  the question:\n\nWhether 'tis nobler in the mind\n" * 7
LATEST = {"holdout": {"test": 0.25}, "split": {"time": True}}


def text(path, streams, data_set="train", **keys):
    return opened(path, streams, data_set, format="text", **keys)


def model_of(**keys):
    return {"x": keys, "y": {"next_of": "x"}}


def word_pieces():
    """A tokenizer.json as BERT's is."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "cat", "##s", "sat", "."]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    special = enumerate(vocabulary[:4])
    definition = {
        "version": "1.0",
        "truncation": {"max_length": 3, "strategy": "LongestFirst", "stride": 0},
        "padding": None,
        "added_tokens": [{"id": n, "content": t, "special": True, **flags} for n, t in special],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: number for number, token in enumerate(vocabulary)},
        },
    }
    return write("tokenizer.json", json.dumps(definition))


def test_a_column_of_words_keeps_na_and_null_and_an_empty_cell_is_unknown():
    data = opened(write("d.csv", NOTES), {"note": {"tokenizer": "word"}})
    assert names(data, "note") == [
        ["the", "cat", "sat"],
        ["NA"],
        ["the", "dog,", "NULL"],
        ["<unk>"],
    ]
    assert data.streams["note"].labels[:3] == ("<unk>", "the", "NA")
    assert (data.streams["note"].axis, data.streams["note"].sparse) == ("steps", True)


@pytest.mark.parametrize(
    ("keys", "reader", "first"),
    [
        ({"shape": 2}, {}, ["the", "<unk>", "<unk>"]),
        ({"shape": 50}, {}, ["the", "cat", "sat"]),
        ({"min_count": 2}, {}, ["the", "<unk>", "<unk>"]),
        ({"max_length": 2}, {}, ["the", "cat"]),
        ({}, {"sentence_marks": ["<s>", "</s>"]}, ["<s>", "the", "cat", "sat", "</s>"]),
        ({"tokenizer": "char", "max_length": 5}, {}, list("the c")),
    ],
)
def test_keys(keys, reader, first):
    data = opened(write("d.csv", NOTES), {"note": {"tokenizer": "word", **keys}}, **reader)
    assert names(data, "note")[0] == first


def test_the_vocabulary_is_of_train_alone():
    path = write("d.csv", "note\nA b\nb a\na B\na secret\n")
    data = opened(path, {"note": {"tokenizer": "word", "lowercase": True}}, "test", **LATEST)
    assert data.streams["note"].labels == ("<unk>", "a", "b")
    assert names(data, "note") == [["a", "<unk>"]]


@pytest.mark.parametrize(("path", "content"), [("d.csv", "x\nab\nc\n"), ("d.txt", "ab\r\n\r\nc")])
def test_next_of_is_one_token_on_between_marks(path, content):
    keys = {"format": "text"} if path == "d.txt" else {}
    data = opened(write(path, content), model_of(tokenizer="char"), **keys)
    assert names(data, "x") == [["</s>", "a", "b"], ["</s>", "c"]]
    assert names(data, "y") == [["a", "b", "</s>"], ["c", "</s>"]]
    assert data.streams["x"].labels == data.streams["y"].labels


def test_columns_of_different_lengths_need_an_axis_each():
    path = write("d.csv", "a,b\nxy,uv\nxy,u\n")
    streams = {name: {"tokenizer": "char"} for name in "ab"}
    with pytest.raises(MalformedData, match=r"d.csv, line 3: b has 1 steps but a has 2"):
        opened(path, streams)
    streams["b"]["sequence"] = "target"
    assert opened(path, streams).lengths("b").tolist() == [2, 1]


@pytest.mark.parametrize("block", [1, 7, 10, 77, 538, 539, 1000])
@pytest.mark.parametrize("tokenizer", ["char", "word"])
def test_blocks_are_the_whole_file_in_order(tokenizer, block, monkeypatch):
    monkeypatch.setattr(runs, "BLOCK_BYTES", 50)
    path = write("d.txt.gz", gzip.compress(VERSE.replace("\n", "\r\n").encode()))
    tokens = list(VERSE) if tokenizer == "char" else re.findall(r"\S+|\n", VERSE)
    data = text(path, model_of(tokenizer=tokenizer, block=block))
    for name, run in (("x", tokens[:-1]), ("y", tokens[1:])):
        assert names(data, name) == [run[at : at + block] for at in range(0, len(run), block)]
    assert set(data.streams["x"].labels) == {"<unk>", *tokens}


@pytest.mark.parametrize("tokenizer", ["char", "bpe"])
def test_the_end_of_a_text_is_held_out_and_teaches_the_vocabulary_nothing(tokenizer):
    whole = VERSE + "zz zz zz zz zz\n"
    streams = model_of(tokenizer=tokenizer, block=8)
    sets = [text(write("d.txt", whole), streams, name, **LATEST) for name in ("train", "test")]
    train, test = ("".join(map("".join, names(data, "y"))) for data in sets)
    assert train + test == whole[len(names(sets[0], "x")[0][0]) :].replace("z", "<unk>")
    assert len(train) / len(whole) == pytest.approx(0.75, abs=0.05)
    assert set(sets[0].lengths("x")[:-1]) == {8}


def test_random_blocks_share_no_target():
    path = write("d.txt", " ".join(map(str, range(101))))
    sets = [text(path, model_of(block=5), n, holdout={"test": 0.3}) for n in ("train", "test")]
    assert [data.lengths("y").tolist() for data in sets] == [[5] * 14, [5] * 6]
    assert len(sets[0].streams["x"].labels) == 1 + 70 + ("100" in sets[0].streams["x"].labels)


def slow_merges(pieces, tokens, size):
    """The paper's algorithm, which counts all pairs anew for each merge."""
    words, tokens = {tuple(piece): count for piece, count in pieces.items()}, list(tokens)
    while len(tokens) < size:
        pairs = Counter()
        for word, count in words.items():
            for pair in pairwise(word):
                pairs[pair] += count
        if max(pairs.values(), default=0) < 2:
            break
        a, b = min(pairs, key=lambda pair: (-pairs[pair], *map(tokens.index, pair)))
        tokens += [a + b] * (a + b not in tokens)
        pattern = rf"(?<!\S){a} {b}(?!\S)"
        words = {tuple(re.sub(pattern, a + b, " ".join(w)).split()): n for w, n in words.items()}
    return tokens, words


@pytest.mark.parametrize("seed", range(5))
def test_bpe_learns_and_applies_the_merges_of_the_paper(seed):
    random = np.random.default_rng(seed)
    pieces = Counter("".join(random.choice(list("abc"), random.integers(1, 9))) for _ in range(200))
    expected, words = slow_merges(pieces, ["<unk>", *"abc"], 40)
    tokens, merges = bpe.learn(pieces, ["<unk>", *"abc"], 40, 2)
    assert tokens == expected
    rules = {(a, b): (rank, joined) for rank, (a, b, joined) in enumerate(merges)}
    for word in words:
        numbers = bpe.apply([tokens.index(c) for c in "".join(word)], rules)
        assert tuple(tokens[number] for number in numbers) == word


def test_a_stored_stream_is_the_whole_tokenizer():
    data = text(write("d.txt", VERSE), {"x": {"tokenizer": "bpe", "shape": 40}})
    assert ["".join(tokens) for tokens in names(data, "x")] == re.findall(".+", VERSE)
    tokenizer = tokenizer_of(data.streams["x"])
    (numbers,) = tokenizer.encode(["the noblest  mind"])
    assert tokenizer.decode(numbers) == "the noblest  mind"
    assert len(numbers) < 18 and len(data.streams["x"].labels) == 40


def test_training_from_a_saved_model_keeps_its_subwords():
    streams = {"x": {"tokenizer": "bpe"}}
    old, new = (text(write(p, t), streams).streams for p, t in (("a", VERSE), ("b", "be to be")))
    reader = source("b", streams, format="text")
    kept = inherited(new, old, {"x": "input"}, reader.declared())
    assert names(reader.open("train", kept), "x") == [["b", "e", " to", " be"]]


def test_a_tokenizer_file_adds_its_own_marks_and_is_stored():
    path, streams = write("d.csv", "x\nThe cats sat.\ndog\n"), {"x": {"tokenizer": word_pieces()}}
    expected = [["[CLS]", "the", "cat", "##s", "sat", ".", "[SEP]"], ["[CLS]", "[UNK]", "[SEP]"]]
    learned = opened(path, streams).streams
    short = {"x": {**streams["x"], "max_length": 4, "shape": 12}}
    assert names(opened(path, short), "x")[0] == ["[CLS]", "the", "cat", "[SEP]"]
    assert names(opened(path, model_of(**streams["x"])), "y")[0] == expected[0][1:]
    assert source(path, streams).paths("train", ["x"])["reader.streams.x.tokenizer"]
    Path("tokenizer.json").unlink()
    assert names(source(path, streams).open("train", learned), "x") == expected


def test_blocks_of_a_tokenizer_from_the_hub(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *a, **k: asked.append((a, k)) or word_pieces()
    )
    data = text(
        write("d.txt", "the cats sat.\n" * 20), {"x": {"tokenizer": "hf:a/b@c", "block": 5}}
    )
    assert names(data, "x") == [["the", "cat", "##s", "sat", "."]] * 20
    assert asked == [(("a/b", "tokenizer.json"), {"revision": "c"})]


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    pretrained.compiled.cache_clear()
    with pytest.raises(ExpctlError, match="install expctl with its text extra"):
        opened(write("d.csv", NOTES), {"note": {"tokenizer": word_pieces()}})


def test_a_second_run_neither_learns_nor_tokenizes(monkeypatch):
    monkeypatch.setattr(cache, "SMALL", 0)
    streams = model_of(tokenizer="bpe", block=9)
    first = names(text(write("d.txt", VERSE), streams), "y")
    monkeypatch.delattr(Tokens, "_records")
    monkeypatch.delattr(Tokens, "_vocabulary")
    assert names(text("d.txt", streams), "y") == first


@pytest.mark.parametrize(
    ("streams", "reader", "message"),
    [
        ({"x": {"tokenizer": "bpe", "label_mapping_file": "m"}}, {}, "label_mapping_file does no"),
        ({"x": {"max_length": 3}}, {}, "or a stream with tokenizer"),
        ({"x": {"block": 3, "max_length": 3}}, {}, "does nothing with block"),
        ({"x": {"block": 3}, "y": {"block": 4}}, {}, "takes one stream"),
        ({"x": {"block": 3}, "y": {"next_of": "x", "shape": 4}}, {}, "give it to x"),
        ({"x": {"block": 3}}, {"sentence_marks": ["a", "b"]}, "has no sentences"),
        ({"x": {}}, {"format": "csv", "sentence_marks": ["a", "b"]}, "without a stream"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(streams, reader, message):
    with pytest.raises(Refusal, match=message):
        opened(write("d.txt", "x\n1\n"), streams, **{"format": "text", **reader})


def test_a_file_that_is_no_tokenizer_is_named():
    with pytest.raises(MalformedData, match=r"t\.json is no tokenizer\.json"):
        opened(write("d.csv", NOTES), {"note": {"tokenizer": write("t.json", "[1]")}})


def test_accents_and_spaces_are_the_same_however_they_are_stored():
    data = text(write("d.txt", "e\u0301\xa0a\n\xe9 a\n"), {"x": {"tokenizer": "char"}})
    assert names(data, "x") == [["é", " ", "a"]] * 2
