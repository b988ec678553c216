"""Whether the keys of a `write` command fit its writer, its nodes and its data."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from expctl.actions.context.preview import Preview
from expctl.actions.write.keys import WriteKeys
from expctl.core.errors import ExpctlError, MalformedData, Refusal
from expctl.data.labels import read_labels
from expctl.data.writers import WRITERS
from expctl.data.writers.base import STANDARD_OUTPUT, Output
from expctl.graph.graph import Graph

_MAPPING = "format.label_mapping_file"
_RANGE = "format.pixel_range"


def check_keys(write: WriteKeys, preview: Preview) -> None:
    """Check the keys that need no model."""
    if write.gradients and write.writer != "text":
        preview.problem("gradients", "only the text writer writes gradients")
    if write.output_path == STANDARD_OUTPUT and not WRITERS[write.writer].is_text:
        preview.problem("output_path", f"{write.writer} cannot go to standard output")
    suffix = Path(write.output_path or "").suffix.removeprefix(".")
    if "writer" not in write.model_fields_set and suffix in WRITERS.keys() - {"text"}:
        preview.warn("writer", f"the default is text; for a .{suffix} file set it to {suffix}")
    _check_format(write, preview)
    if write.input_columns:
        _check_columns(write, preview)


def check_nodes(write: WriteKeys, preview: Preview, graph: Graph, nodes: Sequence[str]) -> None:
    if isinstance(write.format.type, dict):
        for name in sorted(write.format.type.keys() - set(nodes)):
            preview.problem("format.type", f"{name} is not among the nodes that are written")
    if write.gradients and len(nodes) > 1:
        preview.problem("gradients", f"needs one output node, not {', '.join(nodes)}")
    if write.writer == "npz" and write.sequence_keys and "keys" in nodes:
        preview.problem("sequence_keys", "two arrays would be called keys; rename the node")
    axes = {graph[name].axis for name in nodes if graph[name].is_sequence}
    if WRITERS[write.writer].is_table and len(axes) > 1:
        message = f"{write.writer} has one row for each step, but these nodes' steps differ"
        preview.problem("output_nodes", f"{message}; write them in separate commands")
    if nodes and not graph.records_from(nodes):
        for key in filter(lambda key: getattr(write, key), ("input_columns", "sequence_keys")):
            preview.problem(key, "there are no records, because these nodes read no stream")


def check_pictures(
    write: WriteKeys, preview: Preview, graph: Graph, folders: Mapping[str, str]
) -> None:
    """Check that nodes can be written as pictures, each into its folder."""
    from expctl.data.writers.png import obstacle, why_no_picture

    for name, folder in folders.items():
        shape = graph[name].shape
        output = Output(name, shape or (), write.format.kind(name))
        if shape is not None and (reason := why_no_picture(output)):
            preview.problem("output_nodes", f"{reason}; reshape it, or change format.type")
        if reason := obstacle(Path(folder)):
            preview.problem("output_path", reason)
    levels = write.format.pixel_range
    is_needed = any(write.format.kind(name) == "real" for name in folders)
    if is_needed and not levels:
        preview.problem(_RANGE, "give the values of black and white, such as [0, 1] or [0, 255]")
    elif levels and not is_needed:
        preview.problem(_RANGE, "does nothing for categories")
    elif levels and levels[0] == levels[1]:
        preview.problem(_RANGE, "black and white must differ")


def _check_format(write: WriteKeys, preview: Preview) -> None:
    writer, options = WRITERS[write.writer], write.format
    given = options.model_dump(exclude_defaults=True)
    for key in sorted(given.keys() - {"type", *writer.format_keys}):
        preview.problem(f"format.{key}", f"does nothing for the {write.writer} writer")
    kinds = options.type.values() if isinstance(options.type, dict) else [options.type]
    if not set(kinds) <= set(writer.kinds):
        preview.problem("format.type", f"{write.writer} takes {' or '.join(writer.kinds)}")
    if "%k" in str(given) and not write.sequence_keys:
        preview.warn("sequence_keys", "%k stays as it is unless this is true")
    if (file := options.label_mapping_file) and preview.reads(_MAPPING, file):
        try:
            read_labels(file, preview.source.reader.encoding)
        except ExpctlError as error:
            preview.problem(_MAPPING, str(error))


def _check_columns(write: WriteKeys, preview: Preview) -> None:
    given = preview.command.reader.files
    location = given.get(write.data) or given.get("train") or {}
    files = [location] if isinstance(location, str) else list(location.values())
    if not WRITERS[write.writer].is_table:
        preview.problem("input_columns", "only the csv and parquet writers copy columns")
    elif files and all(Path(f).exists() and not preview.will_be_made(f) for f in files):
        try:
            preview.source.check_cells(write.data, write.input_columns)
        except (Refusal, MalformedData):
            pass  # The reader's own checks report these.
        except ExpctlError as error:
            preview.problem("input_columns", str(error))
