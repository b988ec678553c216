"""A score's resamples as a run's folder stores them, for comparing runs later."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.data.dataset import DataSet
from expctl.evaluation.intervals import Estimate

_STORED_TYPE = "<f4"


def records_hash(data: DataSet, epoch_size: int) -> str:
    """A hash that is equal for tests whose resamples pair: the same records in the same groups."""
    digest = hashlib.sha256(f"{data.identity()} {epoch_size}".encode())
    if (groups := data.groups()) is not None:
        digest.update(groups.astype("<i8").tobytes())
    return digest.hexdigest()


def storable(estimate: Estimate) -> dict[str, Any]:
    """How each resample changes the score. That says nothing about any one record's values."""
    changes = (estimate.resampled - estimate.value).astype(_STORED_TYPE)
    text = base64.b64encode(changes.tobytes()).decode()
    return {"changes": text, "units": estimate.units, "bias": list(estimate.bias)}


def stored_estimate(details: Mapping[str, Any], node: str, value: float) -> Estimate | None:
    """The estimate of a node with this value, if a test's details hold its resamples."""
    if not (stored := details.get("resamples", {}).get(node)):
        return None
    try:
        changes = np.frombuffer(base64.b64decode(stored["changes"]), _STORED_TYPE)
        up, down = stored["bias"]
        return Estimate(value, value + changes.astype(float), int(stored["units"]), bias=(up, down))
    except (KeyError, TypeError, ValueError) as error:
        raise ExpctlError(f"the stored resamples of {node} are damaged") from error
