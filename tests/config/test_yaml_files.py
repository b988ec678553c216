import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.config import tree
from expctl.config.yaml_files import dump_yaml, parse_yaml, read_yaml
from expctl.core.errors import Refusal


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3:2:9", "3:2:9"),
        ("16:32", "16:32"),
        ("0:0.9", "0:0.9"),
        ("[4:8, 2]", ["4:8", 2]),
        ("1e-3", 0.001),
        (".5", 0.5),
        ("010", 10),
        ("0o10", 8),
        ("0x10", 16),
        ("no", "no"),
        ("on", "on"),
        ("True", True),
        ("~", None),
        ("", None),
        ("2024-01-02", "2024-01-02"),
        ("=", "="),
        ("-.inf", -math.inf),
        ("{1: a, null: b, true: c}", {"1": "a", "null": "b", "true": "c"}),
    ],
)
def test_scalars_follow_yaml_1_2(text, value):
    loaded = parse_yaml(f"key: {text}", "x.yaml")["key"]
    assert loaded == value
    assert type(loaded) is type(value)


def test_windows_file_reads_like_a_clean_one():
    Path("x.yaml").write_bytes("\ufeff---\r\n\r\nname: café  \r\nsgd:\r\n    l2: 1\r\n".encode())
    assert read_yaml("x.yaml") == {"name": "café", "sgd": {"l2": 1}}


def test_aliases_and_merges_give_copies():
    config = parse_yaml("a: &a {x: 1, y: 2}\nb: *a\nc: {<<: *a, y: 3}", "x.yaml")
    config["b"]["x"] = 9
    assert config == {"a": {"x": 1, "y": 2}, "b": {"x": 9, "y": 2}, "c": {"x": 1, "y": 3}}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("sgd:\n\tl2: 1", "x.yaml, line 2: .*spaces, not tabs"),
        ("a: 1\nb: 2\na: 3", "line 3: a is given twice, here and on line 1"),
        ('path: "C:\\data\\x.csv"', "single quotes"),
        ("files: {train: ${config_dir}/x.ctf}", "put quotes"),
        ("- a\n- b", "key: value"),
        ("a: 1\n---\nb: 2", "single document"),
        ("a: *missing", "undefined alias"),
        ("? [a]\n: 1", "a key must be a name"),
        ("a: !!python/object/apply:os.getcwd []", "constructor"),
        ("a: !!int x", "invalid literal"),
    ],
)
def test_faults_are_named(text, says):
    with pytest.raises(Refusal, match=says):
        parse_yaml(text, "x.yaml")


def test_other_encodings_are_refused():
    Path("x.yaml").write_text("name: café", encoding="utf-16")
    with pytest.raises(Refusal, match="save it as UTF-8"):
        read_yaml("x.yaml")


def doubling(first, line):
    return f"a0: &a0 {first}\n" + "".join(line.format(n=n, m=n - 1) for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (doubling("[1]", "a{n}: &a{n} [*a{m}, *a{m}]\n"), "larger than 4 MB"),
        (doubling("{x: 1}", "a{n}: &a{n} {{<<: [*a{m}, *a{m}]}}\n"), "larger than 4 MB|levels"),
        ("a: &a [*a]", "50 levels"),
        ("a: " + "[" * 100_000, "50 levels|nesting depth"),
        ("a: &a " + "[" * 40 + "]" * 40 + "\nb: " + "[" * 40 + "*a" + "]" * 40, "50 levels"),
    ],
    ids=["aliases", "merges", "circle", "brackets", "nested alias"],
)
def test_limits(text, says):
    with pytest.raises(Refusal, match=says):
        parse_yaml(text, "x.yaml")


def test_a_long_file_is_refused_unread():
    Path("x.yaml").write_text("#" * (tree.MAX_SIZE + 1))
    with pytest.raises(Refusal, match="larger than 4 MB"):
        read_yaml("x.yaml")


words = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(
    ["1e3", "4:8", "no", "010", "0o7", "null", ".5", "<<", "", "1\n"]
)
values = st.recursive(
    words | st.integers(-(10**20), 10**20) | st.floats(allow_nan=False) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(words, values, max_size=4))
def test_what_is_dumped_reads_back(config):
    assert parse_yaml(dump_yaml(config), "x.yaml") == config


@given(st.text("ab:-&*[]{},!<'\"#?| \n\t1", max_size=30))
def test_any_text_gives_a_mapping_or_a_refusal(text):
    try:
        assert isinstance(parse_yaml(text, "x.yaml"), dict)
    except Refusal as refusal:
        assert refusal.problems[0].key.startswith("x.yaml")
