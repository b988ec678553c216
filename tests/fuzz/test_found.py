"""One input for each kind of crash that fuzzing has found."""

import io
import json
import zipfile
from unittest import mock

import numpy as np
import pytest
import tokenizers

from expctl.core.errors import ExpctlError
from expctl.core.foreign_tensors import foreign_shapes
from expctl.data.encoders.tokens.pretrained import Pretrained
from tests.fuzz import parsers


def npy(value):
    np.save(file := io.BytesIO(), value)
    return file.getvalue()


@pytest.mark.parametrize(
    "member",
    [
        npy(np.ones(2)).replace(b"}", b"("),
        npy(np.ones(2)).replace(b"(2,), }" + b" " * 14, b"(200000000000000,), }"),
        npy(np.ones(2, complex)),
        npy(np.zeros(2, "V2")),
    ],
    ids=["header", "size", "complex", "bytes"],
)
def test_an_npz_of_weights_with_a_bad_array(member):
    with pytest.raises(ExpctlError, match=r"a\.npz cannot be read as npz of plain numbers"):
        parsers.read_foreign(member)


def test_texts_beside_the_weights_of_an_npz_are_passed_over():
    np.savez("a.npz", w=np.ones(2), note="trained for a week")
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.writestr("README", "Weights.")
    assert foreign_shapes("a.npz") == {"w": (2,)}


WORDS = {"[UNK]": 0, "[SEP]": 1, "a": 2}


@pytest.mark.parametrize(
    ("vocabulary", "opening", "says"),
    [
        ({}, 1, "has no tokens"),
        (WORDS | {"b": 2**27}, 1, "numbers its 4 tokens up to 134217728"),
        (WORDS, 7, "adds an unknown token"),
    ],
)
def test_a_tokenizer_whose_numbers_do_not_fit(vocabulary, opening, says):
    model = {"type": "WordLevel", "unk_token": "[UNK]", "vocab": vocabulary}
    marks = {"type": "BertProcessing", "cls": ["[CLS]", opening], "sep": ["[SEP]", 1]}
    definition = json.dumps({"version": "1.0", "model": model, "post_processor": marks})
    for padding in ("", " "):  # With and without a stream of next tokens.
        with pytest.raises(ExpctlError, match=says):
            parsers.read_tokenizer((definition + padding).encode())


def test_a_tokenizers_numbers_are_checked_before_the_library_makes_its_tables(monkeypatch):
    monkeypatch.setattr("tokenizers.Tokenizer", mock.Mock())
    model = {"type": "BPE", "vocab": {"a": 0, "aa": 2**31}, "merges": [["a", "a"]]}
    with pytest.raises(ExpctlError, match="up to 2147483648"):
        Pretrained(json.dumps({"version": "1.0", "model": model}))
    tokenizers.Tokenizer.from_str.return_value.compile.assert_not_called()
