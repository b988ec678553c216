"""The files of conf/action/."""

import re

import pytest
import yaml

from expctl.actions import ACTIONS
from expctl.config.bundled import BUNDLED
from expctl.config.compose import compose
from tests.actions.tools import experiment


@pytest.mark.parametrize("name", ACTIONS)
def test_the_comments_show_every_key_with_its_default(name):
    text = (BUNDLED / "action" / f"{name}.yaml").read_text()
    shown = yaml.safe_load(re.sub(r"(?m)^# ", "", text.partition("\n\n")[2]))[name]
    action = ACTIONS[name]
    assert shown.keys() == action.model_fields.keys()
    required = {
        key: shown[key] for key, field in action.model_fields.items() if field.is_required()
    }
    assert action(**shown).model_dump() == action(**required).model_dump()


@pytest.mark.parametrize("name", ACTIONS)
def test_choosing_an_action_runs_it_with_the_files_own_keys(name):
    config = compose(experiment(f"command: other\n{name}: {{data: mine}}"), [f"action={name}"])
    assert (config["command"], config[name]) == ([name], {"data": "mine"})
