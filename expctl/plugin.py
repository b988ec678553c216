"""All that a plugin imports: for ops, metrics, optimisers, formats, encoders and actions.

Importing this module loads no TensorFlow. Importing `lowering` or `tf` from it does.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from expctl.actions.base import Action
from expctl.actions.context.command import Declaration
from expctl.core.errors import ExpctlError
from expctl.core.options import FilePath, Fraction, Options
from expctl.core.streams import Shape, Stream
from expctl.data.blocks import Block
from expctl.data.columns import Column, SparseRows
from expctl.data.encoders.base import Encoder
from expctl.data.format import Format
from expctl.data.keys import StreamKeys
from expctl.data.opening import open_text
from expctl.graph.functions import Misuse, Operand, layer, op, per_record
from expctl.graph.initializers import Initializer
from expctl.graph.model import Model, save_model
from expctl.graph.symbols import Scope, Symbol
from expctl.metrics.base import Metric
from expctl.metrics.kept import WholeSetMetric
from expctl.metrics.summed import SummedMetric
from expctl.optim.base import Optimizer

__all__ = [
    "Action",
    "Block",
    "Column",
    "Declaration",
    "Encoder",
    "ExpctlError",
    "FilePath",
    "Format",
    "Fraction",
    "Initializer",
    "Metric",
    "Misuse",
    "Model",
    "Operand",
    "Optimizer",
    "Options",
    "Scope",
    "Shape",
    "SparseRows",
    "Stream",
    "StreamKeys",
    "SummedMetric",
    "Symbol",
    "WholeSetMetric",
    "layer",
    "op",
    "open_text",
    "per_record",
    "save_model",
]

if TYPE_CHECKING:
    from expctl.backends.tf.frame import lowering as lowering
else:

    def __getattr__(name: str) -> object:
        """`lowering`, and `tf`, which is TensorFlow as the backend sets it up."""
        if name not in ("lowering", "tf"):
            raise AttributeError(f"module 'expctl.plugin' has no attribute {name!r}")
        return getattr(import_module("expctl.backends.tf.frame"), name)
