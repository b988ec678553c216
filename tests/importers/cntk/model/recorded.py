"""The networks that make_models.py built with CNTK, and what CNTK computed with them."""

import json
import lzma
from pathlib import Path

import numpy as np

from expctl.importers.cntk.model import import_model

RECORDED = json.loads(lzma.decompress(Path(__file__).with_name("models.json.xz").read_bytes()))


def saved(name):
    return bytes.fromhex(RECORDED[name]["file"])


def imported(name):
    """Leaves x.model and x.safetensors in the working directory."""
    Path("x.model").write_bytes(saved(name))
    return import_model("x.model", "x.safetensors")


def assert_as_cntk(name, found):
    assert found.keys() == RECORDED[name]["outputs"].keys()
    for output, records in RECORDED[name]["outputs"].items():
        expected = np.concatenate([np.ravel(each) for each in records])
        np.testing.assert_allclose(found[output].ravel(), expected, 1e-4, 2e-5, err_msg=output)
