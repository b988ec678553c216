"""A value that looks like a number keeps its text where it serves as text."""

import json
from pathlib import Path

import pytest
import yaml

from expctl.config.compose import compose
from expctl.config.interpolation import resolve
from expctl.config.yaml_files import dump_yaml, parse_yaml

TYPED = ["1.10", "007", "1e3", "1_000", "0x10", "1.50", "true", "True", "+5", ".5", "5", "1.1"]
FILE = 'reader: {files: {train: "${config_dir}/data_${vars.v}.csv"}}\n'


def resolved(text, *arguments):
    """As a stored run or a sweep's worker has it."""
    Path("e.yaml").write_text(text)
    config = compose("e.yaml", arguments)
    assert yaml.safe_load(dump_yaml(config)) == config
    stored = json.loads(json.dumps(parse_yaml(dump_yaml(config), "config.yaml")))
    found, problems = resolve(stored, {"config_dir": "here", "run_dir": "run"})
    assert not problems
    return found


@pytest.mark.parametrize("typed", TYPED)
def test_a_var_in_a_path_is_as_typed(typed):
    for found in (resolved(FILE, f"vars.v={typed}"), resolved(f"{FILE}vars: {{v: {typed}}}")):
        assert found["reader"]["files"]["train"] == f"here/data_{typed}.csv"


@pytest.mark.parametrize(("typed", "number"), [("016", 16), ("1e1", 10), ("0x10", 16), ("1_0", 10)])
def test_the_same_var_is_a_number_where_one_is_wanted(typed, number):
    more = """\
seed: ${vars.v}
network:
  vars: {n: "${vars.v}"}
  nodes: {h: "f(${vars.v})", W: "g(file='w${vars.v}.txt')"}
"""
    found = resolved(FILE + more, f"vars.v={typed}")
    assert found["seed"] == found["network"]["vars"]["n"] == number
    assert found["network"]["nodes"]["h"] in (f"f({number})", f"f({number}.0)")
    assert found["network"]["nodes"]["W"] == f"g(file='w{typed}.txt')"


def test_keys_that_take_text_keep_it_and_others_are_numbers():
    found = resolved("""\
name: ${vars.copy}
run_dir: 1.10
vars: {copy: "${vars.all.0}", all: [2.50], rate: 1e-3}
write: {output_path: 007, epoch_size: 010}
reader: {streams: {x: {columns: [1.10, 01]}}}
sgd: {learning_rate: "${vars.rate}", l2: 1e-4}
done_file: ${oc.env:NO_SUCH_VARIABLE,1.10}
""")
    assert (found["name"], found["done_file"]) == ("2.50", "1.10")
    assert found["write"] == {"output_path": "007", "epoch_size": 10}
    assert found["reader"]["streams"]["x"]["columns"] == ["1.10", 1]
    assert found["sgd"] == {"learning_rate": 0.001, "l2": 0.0001}
    assert found["vars"]["rate"] == 0.001


def test_a_network_var_names_a_file_and_stays_a_number():
    found = resolved('name: "fold${network.vars.k}"\nnetwork: {vars: {k: 01}}')
    assert (found["name"], found["network"]["vars"]["k"]) == ("fold01", 1)


def test_a_group_option_may_look_like_a_number():
    Path("data").mkdir()
    for version in ("1.1", "1.10"):
        Path(f"data/{version}.yaml").write_text(f"# @package _global_\nname: v{version}")
    assert resolved("defaults: [{data: 1.10}]")["name"] == "v1.10"
    assert resolved("defaults: [{data: 1.1}]", "data=1.10")["name"] == "v1.10"
