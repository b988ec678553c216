"""The `format` of a `write` command."""

import re
from typing import Annotated, Any, Literal

from pydantic import FiniteFloat, field_validator

from expctl.core.options import FilePath, Options
from expctl.data.keys import one_error

Kind = Literal["real", "category", "sparse"]

_PRINTF_PRECISION = re.compile(r"[-+ 0]{0,2}\d{0,2}\.\d{1,2}")


class FormatOptions(Options):
    r"""How values are written. The keys after `precision` are for the text writer.

    Their text can hold `\n`, `\r`, `\t`, `\s` (a space) and `%s` (the node's name). Separators
    and a sequence's prologue and epilogue also take `%n` (the minibatch's number), `%d` (the
    sequence's number), `%k` (its key) and `%x` (its shape, then its length).
    """

    type: Kind | dict[str, Kind] = "real"
    """`real` writes every value, `category` the largest one's place, `sparse` all but zeros.

    A mapping gives each node its own; those that it leaves out are `real`.
    """
    label_mapping_file: FilePath | None = None
    """Names for the places, one on each line. csv and parquet default to the model's labels."""
    pixel_range: Annotated[tuple[FiniteFloat, FiniteFloat], one_error("[black, white]")] | None = (
        None
    )
    """png: the values that are black and white, such as [0, 1] or [0, 255]."""
    precision: str | None = None
    """Digits after the point: a whole number, or printf's ".12" or "8.3" in quotes.

    Default: 6 for the text writer, and all that the value has for csv and ctf.
    """
    transpose: bool = True
    """True gives a line for each sample; false a line for each element, running over time."""
    prologue: str = ""
    """Begins the file."""
    epilogue: str = ""
    """Ends the file."""
    sequence_prologue: str = ""
    """Begins each sequence. A record that is no sequence counts as one of a single step."""
    sequence_epilogue: str = "\n"
    """Ends each sequence."""
    sequence_separator: str = ""
    """Goes between sequences."""
    sample_separator: str = "\n"
    """Goes between the samples of a sequence."""
    element_separator: str = " "
    """Goes between the elements of a sample."""

    def kind(self, node: str) -> Kind:
        return self.type.get(node, "real") if isinstance(self.type, dict) else self.type

    @field_validator("precision", mode="before")
    @classmethod
    def _as_printf(cls, value: Any) -> str | None:
        if value is None or value == "":
            return None
        text = f".{value}" if str(value).isdecimal() else value
        if not (isinstance(text, str) and _PRINTF_PRECISION.fullmatch(text)):
            raise ValueError(
                'must be a whole number of digits below 100, or such as ".3" in quotes'
            )
        return text
