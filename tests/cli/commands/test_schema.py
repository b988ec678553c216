import json
from pathlib import Path

import jsonschema

from expctl.config.bundled import BUNDLED
from expctl.config.yaml_files import parse_yaml


def test_the_schema_judges_files_as_expctl_does(cli, tiny):
    schema = json.loads(cli("schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)

    def faults(path):
        return [e.message for e in validator.iter_errors(parse_yaml(Path(path).read_text(), ""))]

    for path in [*BUNDLED.glob("experiment/*.yaml"), *BUNDLED.glob("action/*.yaml")]:
        assert faults(path) == [], path
    assert faults(tiny("seed: ${vars.s}\nx: {action: train:test, eval_nodes: err}\nwrite:\n")) == []
    for wrong in (
        "precision: half",
        "x: {data: a}",
        "test: {eval_node: a}",
        "train: {sgd: {l3: 1}}",
    ):
        assert faults(tiny(wrong)), wrong
