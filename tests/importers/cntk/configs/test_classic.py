import math
from pathlib import Path

import pytest

from expctl.core.errors import Refusal
from expctl.importers.cntk.classic import read_config


def read(text, *overrides):
    Path("x.cntk").write_bytes(text.encode())
    return read_config(Path("x.cntk"), overrides)


def test_sections_take_either_bracket_and_keys_any_case():
    config = read("A = [ b = { Rate = 0.5 ; name = hello there } ]\nflag")
    inner = config.section("a").section("B")
    assert inner.need("RATE").number() == 0.5
    assert inner.need("name").text() == "hello there"
    assert config.flag("flag", False)


def test_a_missing_key_is_sought_in_the_section_that_asked():
    config = read("size = 1\nSGD = [ x = 0 ]\ntrain = [ size = 2 ]")
    assert config.section("train").section("SGD").need("size").integer() == 2
    assert config.section("SGD").need("size").integer() == 1


def test_an_override_extends_a_section_and_replaces_a_value():
    config = read("t = [ SGD = [ a = 1 ; b = 2 ] ]\nn = 1", "t=[SGD=[b=3]]", "N=5")
    sgd = config.section("t").section("SGD")
    assert [sgd.need("a").integer(), sgd.need("b").integer(), config.need("n").integer()] == [
        1,
        3,
        5,
    ]


def test_variables_nest_and_the_last_definition_counts():
    config = read('root = ".."\ndir = "$Root$/d"\nt = [ dir = $dir$/e ]', "root=/data")
    assert config.section("t").need("dir").text() == "/data/d/e"


def test_a_variable_can_stand_for_a_section():
    config = read("shared = { a = 1 }\nt = [ input = $shared$ ]")
    assert config.section("t").section("input").need("a").integer() == 1


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        ("2:50*2:3", [2, 50, 50, 3]),
        ("1.0*2: 0.1", [1, 1, 0.1]),
        ("(1, 2)", [1, 2]),
        ("1#INF", [math.inf]),
        ('"4:8:"', [4, 8]),
    ],
)
def test_arrays(written, numbers):
    assert read(f"a = {written} # a comment").need("a").numbers() == numbers


def test_windows_files_read_alike():
    config = read("\ufeffdir=C:\\data\\\r\nt=[\r\n\tfile = $dir$x.txt # é\r\n]\r\n")
    assert config.section("t").need("file").text() == "C:\\data\\x.txt"
    assert str(config.section("t").need("file").place) == "x.cntk:3"


def test_an_include_is_read_once_and_keeps_its_own_lines():
    Path("more.cntk").write_text("\n\nb = 2\ninclude=x.cntk\ninclude=more.cntk")
    config = read("a = 1\ninclude=more.cntk")
    assert str(config.need("b").place) == "more.cntk:3"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\nb = [ c = 2", "x.cntk:2: not valid CNTK config syntax: it ends early"),
        ("\n\nb = [ c = 2 }", "x.cntk:3: not valid CNTK config syntax: unexpected '}'"),
        ('\nb = "open', "x.cntk:2: not valid CNTK config syntax: a quote is not closed"),
        ("b = $c$", r"x.cntk:1: b: \$c\$ is not defined; add c=..."),
        ("b = $c$\nc = x$b$", "in a circle"),
        ("b = $c$$c$$c$\nc = $b$$b$$b$", "too much text"),
        ("b = 1*99999999", "up to 10,000 times"),
        ("include=nothing.cntk", "x.cntk:1: cannot find nothing.cntk"),
    ],
)
def test_mistakes_name_their_line(text, message):
    with pytest.raises(Refusal, match=message):
        read(text).need("b").items()


def test_text_that_is_not_utf8_is_refused():
    Path("x.cntk").write_text("a = 1", encoding="utf-16")
    with pytest.raises(Refusal, match="save it as UTF-8"):
        read_config(Path("x.cntk"), [])
