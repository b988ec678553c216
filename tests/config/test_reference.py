import runpy
from pathlib import Path

import yaml

from expctl.actions import ACTIONS
from expctl.config.key_docs import key_docs
from expctl.config.schema import Experiment

ROOT = Path(__file__).parents[2]


def test_the_reference_is_current():
    generated = runpy.run_path(str(ROOT / "scripts/make_reference.py"))["reference"]()
    stored = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert stored == generated, "run python scripts/make_reference.py"


def test_every_key_is_explained():
    docs = [doc for options in (Experiment, *ACTIONS.values()) for doc in key_docs(options)]
    assert [doc.key for doc in docs if not doc.meaning] == []


def test_a_default_that_is_a_mapping_can_be_pasted():
    [default] = [doc.default for doc in key_docs(ACTIONS["svd"]) if doc.key == "keep"]
    assert yaml.safe_load(default) == ACTIONS["svd"]().keep
