"""The keys of a `write` command."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from expctl.actions.context.tracing import TraceNodes
from expctl.core.options import FilePath, OneOrMore, Options
from expctl.data.writers.options import FormatOptions


class WriteKeys(Options):
    """Which values `write` writes, where and how."""

    data: str = "test"
    """The data set to read."""
    output_nodes: OneOrMore[str] = ()
    """The nodes to write. Default: the network's `outputs`."""
    output_path: FilePath | None = None
    """Default: `${run_dir}/<command>`; `-` is standard output.

    text makes a file `<output_path>.<node>`, png such a folder, and the others one file.
    """
    writer: Literal["text", "csv", "npz", "parquet", "ctf", "png"] = "text"
    """The kind of file."""
    format: FormatOptions = FormatOptions()
    """How values are written."""
    input_columns: OneOrMore[int | str] = ()
    """csv and parquet: columns of the input table to copy, by name or position."""
    sequence_keys: bool = False
    """Also write what the data calls each record: as `%k`, a `key` column or a CTF id."""
    gradients: bool = False
    """Also write the gradient of the one output node's sum, to `<output_path>.<name>.grad`."""
    minibatch_size: PositiveInt | None = None
    """Samples to compute at a time. Default: 2048, or fewer where a node is wide."""
    epoch_size: NonNegativeInt = 0
    """Stop after this many samples; 0 is all."""
    trace_nodes: TraceNodes = {}
    """Nodes whose values are logged, each as `real`, `category` or `sparse`."""
