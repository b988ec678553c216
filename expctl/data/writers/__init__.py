"""Writers put nodes' values into files, a minibatch at a time.

What a check must know of each is here, so that it need not import pyarrow.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pkgutil import resolve_name

from expctl.data.writers.base import STANDARD_OUTPUT, Output, Request, Writer
from expctl.data.writers.options import FormatOptions, Kind


@dataclass(frozen=True)
class WriterKind:
    implementation: str
    suffix: str | None
    """The suffix of the writer's one file. None: it makes a file for each output."""
    format_keys: Sequence[str]
    """The keys of `format` that it follows, beside `type`."""
    kinds: Sequence[Kind] = ("real", "category", "sparse")
    is_text: bool = False
    """Whether it can go to standard output."""
    is_table: bool = False
    """Whether outputs share rows, beside which input columns and learned labels can stand."""
    makes_folders: bool = False
    """Whether each output gets a folder, in place of a file."""

    def files(self, path: str, names: Sequence[str]) -> list[str]:
        """Where these outputs go, given the command's `output_path`."""
        if path == STANDARD_OUTPUT:
            return [path] * (1 if self.suffix else len(names))
        if self.suffix:
            return [path if path.lower().endswith(self.suffix) else path + self.suffix]
        # An imported model's names can hold anything.
        return [f"{path}.{name.replace('%', '%25').replace('/', '%2F')}" for name in names]

    def open(
        self, path: str, outputs: Sequence[Output], options: FormatOptions, stack: ExitStack
    ) -> Writer:
        """`stack` puts the finished files in place, or drops them after an error."""
        files = self.files(path, [output.name for output in outputs])
        cls: type[Writer] = resolve_name(f"{__name__}.{self.implementation}")
        return cls(Request(files, outputs, options), stack)


_LABELS = "label_mapping_file"
_TEXT_KEYS = [key for key in FormatOptions.model_fields if key != "pixel_range"]

WRITERS = {
    "text": WriterKind("text:TextWriter", None, _TEXT_KEYS, is_text=True),
    "csv": WriterKind(
        "csv:CsvWriter",
        ".csv",
        [_LABELS, "precision"],
        ("real", "category"),
        is_text=True,
        is_table=True,
    ),
    "npz": WriterKind("npz:NpzWriter", ".npz", [_LABELS]),
    "parquet": WriterKind("parquet:ParquetWriter", ".parquet", [_LABELS], is_table=True),
    "ctf": WriterKind("ctf:CtfWriter", ".ctf", ["precision"], is_text=True),
    "png": WriterKind(
        "png:PngWriter", None, ["pixel_range"], ("real", "category"), makes_folders=True
    ),
}
