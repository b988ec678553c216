"""`trace_nodes`: the values of chosen nodes, in the log."""

import logging

from expctl.data.columns import Column
from expctl.data.writers.base import Output
from expctl.data.writers.options import FormatOptions, Kind
from expctl.data.writers.text_layout import TextLayout

log = logging.getLogger(__name__)

TraceNodes = dict[str, Kind]
"""Node to the way in which its values are shown."""


def trace(name: str, kind: Kind, column: Column) -> None:
    """Log one minibatch of a node's values, as the text writer would write them."""
    shape = tuple(column.rows.shape[1:])
    options = FormatOptions(sample_separator=" " if kind == "sparse" else "\n")
    text = "".join(TextLayout(Output(name, shape, kind), options).text(column))
    log.info("Trace of %s %s:\n%s", name, list(shape), text.removesuffix("\n"))
