from pathlib import Path

import pytest

from expctl.core.errors import ExpctlError, MalformedData
from tests.data.helpers import names, opened, write

TAGGED = {"words": {"column": 0}, "tags": {"column": -1, "categorical": True}}


def language(text, data_set="train", test="the bird\n", **keys):
    files = {"train": write("a.txt", text), "test": write("b.txt", test)}
    return opened(files, {"words": keys, "next": {"next_of": "words"}}, data_set, format="text")


@pytest.mark.parametrize(
    "text", ["the cat sat\nthe dog\n", "\ufeff</s> the  cat\tsat </s>\r\n\r\n the dog </s>"]
)
def test_words_and_the_words_after_them(text):
    data = language(text)
    assert names(data, "words") == [["</s>", "the", "cat", "sat"], ["</s>", "the", "dog"]]
    assert names(data, "next") == [["the", "cat", "sat", "</s>"], ["the", "dog", "</s>"]]
    assert data.streams["words"] == data.streams["next"]
    assert data.streams["words"].labels == ("<unk>", "</s>", "the", "cat", "dog", "sat")
    assert data.width("words") == 1


@pytest.mark.parametrize("keys", [{"shape": 3}, {"min_count": 2}])
def test_rare_and_new_words_are_unknown(keys):
    data = language("The cat\nthe dog\n", "test", lowercase=True, **keys)
    assert data.streams["next"].labels == ("<unk>", "</s>", "the")
    assert names(data, "next") == [["the", "<unk>", "</s>"]]


def test_the_vocabulary_of_a_class_based_model_keeps_its_order():
    entries = [(9, "the", 0), ("1e+06", "</s>", 0), (2, "1.0", 1), (1, "<unk>", 1)]
    write(
        "v.txt", "".join(f"     {n}\t     {c}\t{w}\t{k}\n" for n, (c, w, k) in enumerate(entries))
    )
    data = language("the 1.0 1\n", label_mapping_file="v.txt")
    assert data.streams["next"].labels == ("the", "</s>", "1.0", "<unk>")
    assert names(data, "next") == [["the", "1.0", "<unk>", "</s>"]]


def test_a_new_word_is_malformed_if_the_vocabulary_has_no_unknown():
    with pytest.raises(MalformedData, match=r"a.txt, line 2: .*'cat'"):
        language("the\nthe cat\n", label_mapping_file=write("v.txt", "</s>\nthe\n"))


def test_other_marks():
    streams = {"words": {}, "next": {"next_of": "words"}}
    data = opened(write("a.txt", "a\n"), streams, format="text", sentence_marks=["<s>", "</s>"])
    assert (names(data, "words"), names(data, "next")) == ([["<s>", "a"]], [["a", "</s>"]])


@pytest.mark.parametrize(
    "text",
    [
        "to O\nOslo B-city\n\n# O\n",
        "-DOCSTART- -X- O\r\n\r\n\r\n# text = to Oslo\r\n"
        "to\tIN\tO\r\nOslo\tNN\tB-city\r\n\t\t\r\n#\t#\tO",
    ],
)
def test_tagged_sentences(text):
    data = opened(write("a.conll", text), TAGGED)
    assert names(data, "words") == [["to", "Oslo"], ["#"]]
    assert names(data, "tags") == [["O", "B-city"], ["O"]]
    assert data.streams["tags"].labels == ("B-city", "O")


def test_conllu_leaves_out_comments_and_tokens_of_several_words():
    write("a.conllu", "# hello\n1-2\tau\t_\t_\n1\tà\tà\tADP\n2\tle\tle\tDET\n")
    data = opened("a.conllu", {"words": {}, "tags": {"column": 3, "categorical": True}})
    assert (names(data, "words"), names(data, "tags")) == ([["à", "le"]], [["ADP", "DET"]])


def test_a_token_without_its_tag():
    write("a.conll", "to O\n\nin O\nOslo\n")
    with pytest.raises(MalformedData, match="line 4: expected 2 columns, but found 1"):
        opened("a.conll", TAGGED)
    assert names(opened("a.conll", TAGGED, max_errors=1), "words") == [["to"]]


def test_a_file_of_bare_tokens_has_no_tags():
    with pytest.raises(MalformedData, match="line 1: expected 2 columns"):
        opened(write("a.conll", "to\nOslo\n"), TAGGED)


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize("comment", ["# Made in 2003\n", "# corpus\n\n", "#corpus v2\n#\n"])
def test_comments_are_not_tokens_and_hashtags_are(comment, gap):
    text = "to O\nOslo B-city\n\n#oslo B-tag\n# O\n".replace(" ", gap)
    data = opened(write("a.conll", comment + text + "\n# the very end\n"), TAGGED)
    assert names(data, "words") == [["to", "Oslo"], ["#oslo", "#"]]


@pytest.mark.parametrize("name", ["a.conll", "a.txt"])
def test_universal_dependencies_under_any_name(name):
    rows = ["1-2 au _ _ _ _ _", "1 à à ADP _ _ 2", "2 le le DET _ _ 0", "2.1 x x X _ _ _"]
    write(name, "# a note\n" + "".join(f"{row} _ _ _\n".replace(" ", "\t") for row in rows))
    assert names(opened(name, {"words": {}}, format="text"), "words") == [["à", "le"]]
    with pytest.raises(ExpctlError, match="only numbers the tokens"):
        opened(name, TAGGED, format="text")


def test_no_stream_is_a_copy_of_another_by_default():
    write("a.conll", "to O\n")
    with pytest.raises(ExpctlError, match=r"tags would get the same words"):
        opened("a.conll", {"words": {"column": 0}, "tags": {}})
    with pytest.raises(ExpctlError, match="have a column"):
        opened("a.conll", {"words": {}, "tags": {"categorical": True}})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings(encoding):
    Path("a.conll").write_text("to O\nCafé B-place\n", encoding)
    assert names(opened("a.conll", TAGGED, encoding=encoding), "words") == [["to", "Café"]]
    with pytest.raises(MalformedData, match=r"reader\.encoding"):
        opened("a.conll", TAGGED)


def test_words_come_from_the_training_part_and_tags_from_all():
    write("a.conll", "".join(f"word{n} tag{n}\n\n" for n in range(20)))
    data = opened("a.conll", TAGGED, holdout={"test": 0.5})
    seen = {word for (word,) in names(data, "words")}
    assert len(seen) == 10 and set(data.streams["words"].labels) == {"<unk>", *seen}
    assert len(data.streams["tags"].labels) == 20
