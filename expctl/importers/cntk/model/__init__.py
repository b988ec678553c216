"""Converts models in CNTK's v2 format, without CNTK."""

from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.graph.functions import Misuse
from expctl.graph.model import Model, save_model
from expctl.importers.cntk.model.assembly import Unsupported
from expctl.importers.cntk.model.conversion import convert
from expctl.importers.cntk.model.network import read_network
from expctl.importers.cntk.model.wire import Damaged, read_dictionary

__all__ = ["import_model"]


def import_model(source: str | Path, target: str | Path) -> Model:
    """Write the CNTK model at `source` as an expctl model, and give that."""
    try:
        model = convert(read_network(read_dictionary(source)))
    except Damaged as error:
        raise ExpctlError(f"{source} is damaged, or is not a CNTK v2 model: {error}") from error
    except (Unsupported, Misuse) as error:
        raise ExpctlError(f"{source} cannot be converted: {error}") from error
    save_model(target, model)
    return model
