import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.config.overrides import apply_overrides, parse_override
from expctl.core.errors import Refusal


def applied(config, *arguments):
    return apply_overrides(config, [parse_override(argument) for argument in arguments])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("1e-3", 0.001),
        ("null", None),
        ("", ""),
        ("3:6", "3:6"),
        ("0.6*2:0.2", "0.6*2:0.2"),
        ("'.12'", ".12"),
        ("[a,b]", ["a", "b"]),
        ("[]", []),
        ("~/données (1)/lr=0.1.csv", "~/données (1)/lr=0.1.csv"),
        ("Smith, J/it's.csv", "Smith, J/it's.csv"),
        (r"C:\data\new.csv", r"C:\data\new.csv"),
        ("dense(x, 5, bias=false)", "dense(x, 5, bias=false)"),
        ("[1, 2] * x[0]", "[1, 2] * x[0]"),
        ("[größe, 'a,b']", ["größe", "a,b"]),
        ("{h: dense(x, 5), n: 2}", {"h": "dense(x, 5)", "n": 2}),
        ("[{parameters:'W*',l2:0.1}]", [{"parameters": "W*", "l2": 0.1}]),
        ("${oc.env:HOME,x}/a", "${oc.env:HOME,x}/a"),
    ],
)
def test_values(text, value):
    assert applied({}, f"vars.v={text}") == {"vars": {"v": value}}


def test_a_key_that_takes_text_keeps_what_was_typed():
    assert applied({}, "run_dir=2024.10", "name=1e3") == {"run_dir": "2024.10", "name": "1e3"}


@pytest.mark.parametrize("argument", ["seed=1,2", "sgd.l2=range(1,3)", "sgd.l2=choice(1)"])
def test_a_sweep_needs_its_flag(argument):
    with pytest.raises(Refusal, match="add -m"):
        parse_override(argument)


def test_hydras_prefixes():
    assert applied({"vars": {"a": 1, "b": 2}}, "~vars.a", "+vars.c=3", "++vars.b=4") == {
        "vars": {"b": 4, "c": 3}
    }
    with pytest.raises(Refusal, match=r"vars\.z: cannot be deleted"):
        applied({}, "~vars.z")


def test_items_of_a_list():
    config = {"sgd": {"learners": [{"parameters": "a", "learning_rate": 1}]}}
    changed = applied(config, "sgd.learners[0].learning_rate_per_sample=2")
    assert changed["sgd"]["learners"] == [{"parameters": "a", "learning_rate_per_sample": 2}]
    with pytest.raises(Refusal, match="list of 1"):
        applied(config, "sgd.learners.1.l2=2")


def test_null_removes_a_name_but_sets_a_key():
    config = {"reader": {"files": {"train": "a", "test": "b"}}, "model_path": "m"}
    changed = applied(config, "reader.files.test=null", "model_path=null")
    assert changed == {"reader": {"files": {"train": "a"}}, "model_path": None}


def test_a_key_within_an_interpolated_mapping():
    changed = applied({"vars": {"base": {"l1": 1}}, "sgd": "${vars.base}"}, "sgd.l2=2")
    assert changed == {"vars": {"base": {"l1": 1}}, "sgd": {"l1": 1, "l2": 2}}


@given(st.text("a.=[]{}(),:'\"~+$\\ 1", max_size=14))
def test_any_argument_gives_a_config_or_a_refusal(argument):
    try:
        assert applied({"a": [1]}, argument) is not None
    except Refusal as refusal:
        assert refusal.problems


@pytest.mark.parametrize(
    ("arguments", "key", "meant"),
    [
        (["network.nodes.hh=relu(hh)"], "network.nodes.hh", "h"),
        (["more.network.nodes.H=relu(x)"], "more.network.nodes.H", "h"),
        (["network.nodes.p=softmax(z)"], "network.nodes.p", None),
        (["reader.streams.lables.shape=3"], "reader.streams.lables", "labels"),
        (["reader.files.tets=b.csv"], "reader.files.tets", "test"),
        (["reader.holdout.valid=0.1"], "reader.holdout.valid", "validation"),
        (["network.nodes.h=relu(x)", "more.network.nodes.z=h"], None, None),
        (["network.nodes.hh=relu(x)", "network.nodes.z=dense(hh, 2)"], None, None),
        (["network.nodes.p=softmax(z)", "write.trace_nodes.p=real"], None, None),
        (["+network.nodes.hh=relu(x)", "reader.files.test=b.csv"], None, None),
        (["reader.files.new=b.csv", "write.data=new", "reader.streams.k.shape=3"], None, None),
    ],
)
def test_a_new_name_that_nothing_uses_gets_a_warning(caplog, arguments, key, meant):
    nodes, streams = {"h": "tanh(x)", "z": "dense(h, 2)"}, {"x": {}, "labels": {}}
    applied({"network": {"nodes": nodes}, "reader": {"streams": streams}}, *arguments)
    hint = f"; did you mean {meant}?" if meant else ""
    assert caplog.messages == [f"{key}: is new, and nothing uses it{hint}"] * bool(key)
