from datetime import datetime

import pytest
from omegaconf import OmegaConf

from expctl.config.interpolation import freeze, resolve, settle
from expctl.core.errors import Refusal


def test_agrees_with_omegaconf(monkeypatch):
    monkeypatch.setenv("EXPCTL_TEST", "7")
    config = {
        "v": {"n": 3, "list": [1, {"x": 2.5}], "which": "n", "near": "${.n}", "up": "${..alias.n}"},
        "copy": "${v.list}",
        "alias": {"n": "${v.n}"},
        "text": "a${v.n}b${v.list[1].x}",
        "nested": "${v.${v.which}}",
        "through": "${copy.0}",
        "escaped": r"\${v.n}",
        "env": "${oc.decode:${oc.env:EXPCTL_TEST}}",
        "default": "${oc.env:EXPCTL_UNSET,${v.n}}",
        "selected": ["${oc.select:v.none,4}", "${oc.select:v.n}", "${oc.dict.keys:alias}"],
    }
    expected = OmegaConf.to_container(OmegaConf.create(config), resolve=True)
    assert resolve(config, {}) == (expected, {})
    assert resolve(freeze(config), {}) == (expected, {})


def test_freezing_keeps_folders_and_secrets_unresolved(monkeypatch):
    monkeypatch.setenv("EXPCTL_TEST", "hunter2")
    kept = {"a": "${oc.env:EXPCTL_TEST}", "b": "${a}!", "c": "${run_dir}/x", "d": "${config_dir}"}
    config = {**kept, "run_dir": "out", "e": "${f}", "f": 2, "g": "${seed}"}
    assert freeze(config) == {**kept, "run_dir": "out", "e": 2, "f": 2, "g": 1}


def test_the_clock_is_read_once():
    config = settle({"a": "${run_dir}/${now:%Y-%m}"}, datetime(2020, 3, 4), {})
    assert config == {"a": "${run_dir}/2020-03"}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("${vars.rat}", "did you mean rate?"),
        ("${a}", "circle"),
        ("${oc.env:EXPCTL_UNSET}", "EXPCTL_UNSET is not set"),
        ("${eval:1}", "cannot be resolved"),
        ("${vars", "not a valid interpolation"),
        ("???", "needs a value"),
    ],
)
def test_problems_name_their_key(text, says):
    _, problems = resolve({"vars": {"rate": 1}, "a": text}, {})
    assert says in problems["a",].message


@pytest.mark.parametrize("double", [lambda text: text + text, lambda text: [text, text]])
def test_growth_is_limited(double):
    config = {"a0": "x"} | {f"a{n + 1}": double(f"${{a{n}}}") for n in range(40)}
    with pytest.raises(Refusal, match="larger than 4 MB"):
        freeze(config)


def test_chains_are_limited():
    with pytest.raises(Refusal, match="50 levels"):
        freeze({f"a{n}": f"${{a{n + 1}}}" for n in range(5000)})
