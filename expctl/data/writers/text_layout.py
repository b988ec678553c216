"""One output's values as text, laid out as CNTK's `write` does."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from expctl.core.streams import Array
from expctl.data.columns import Column
from expctl.data.writers.base import Output
from expctl.data.writers.options import FormatOptions
from expctl.data.writers.samples import blocks, categories, entries, label_places, record_offsets

_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\s": " "}
_CODE = re.compile(r"\\[nrts]|%[sndkx]")
_PER_SEQUENCE = re.compile("%[dkx]")


class TextLayout:
    """Sequences are counted over all calls, so the text does not depend on the minibatch size."""

    def __init__(self, output: Output, options: FormatOptions) -> None:
        self._output = output
        self._options = options
        self._number = f"%{options.precision or ''}f"
        self._codes = _ESCAPES | {"%s": output.name}
        self._sequences = 0
        # A matrix that is the same for all data is one sequence of its rows.
        self._by_rows = not output.per_record and len(output.shape) > 1
        self._shape = output.shape[1:] if self._by_rows else output.shape or (1,)
        self.prologue = _filled(options.prologue, self._codes)
        self.epilogue = _filled(options.epilogue, self._codes)

    def text(
        self, column: Column, minibatch: int = 0, keys: Sequence[str] | None = None
    ) -> Iterator[str]:
        """The text of each of the column's records."""
        if self._by_rows:
            column = Column(column.dense()[0], np.array([0, self._output.shape[0]]))
        options, codes = self._options, self._codes | {"%n": str(minibatch)}
        element = _filled(options.element_separator, codes)
        sparse_steps = self._output.kind == "sparse" and not options.transpose
        written = (
            options.sequence_separator,
            options.sequence_prologue,
            options.element_separator if sparse_steps else options.sample_separator,
            options.sequence_epilogue,
        )
        varies = any(map(_PER_SEQUENCE.search, written))
        separator, prologue, between, epilogue = (_filled(text, codes) for text in written)
        lengths = np.diff(record_offsets(column)).tolist()
        for record, parts in enumerate(self._parts(column, lengths, element)):
            if varies:
                codes["%d"] = str(self._sequences)
                codes["%x"] = " ".join(map(str, (*self._shape, lengths[record])))
                codes["%k"] = keys[record] if keys else "%k"
                separator, prologue, between, epilogue = (_filled(text, codes) for text in written)
            yield f"{separator if self._sequences else ''}{prologue}{between.join(parts)}{epilogue}"
            self._sequences += 1

    def _parts(self, column: Column, lengths: list[int], element: str) -> Iterator[list[str]]:
        """For each record, the pieces that go between its prologue and its epilogue."""
        kind, transpose = self._output.kind, self._options.transpose
        if kind == "sparse":
            return self._sparse(column, lengths)
        if kind == "real" and not transpose:
            return self._over_time(column, element)
        lines = self._categories(column) if kind == "category" else self._lines(column, element)
        records = (list(islice(lines, length)) for length in lengths)
        return records if transpose else ([element.join(record)] for record in records)

    def _numbers(self, rows: Array, element: str) -> list[str]:
        template = element.replace("%", "%%").join([self._number] * rows.shape[1])
        return [template % tuple(row) for row in (rows + 0.0).tolist()]  # −0 + 0 is 0

    def _lines(self, column: Column, element: str) -> Iterator[str]:
        for block in blocks(column.rows):
            yield from self._numbers(block, element)

    def _categories(self, column: Column) -> Iterator[str]:
        if not (labels := self._output.labels):
            return map(str, categories(self._output, column.rows).tolist())
        return map([*labels, ""].__getitem__, label_places(self._output, column.rows).tolist())

    def _over_time(self, column: Column, element: str) -> Iterator[list[str]]:
        size = int(np.prod(self._shape))
        heads = [f"[{','.join(map(str, index))}]\t" for index in np.ndindex(self._shape)]
        for record in range(len(column)):
            steps = column.take(np.array([record])).dense().reshape(-1, size)
            lines = self._numbers(steps.T, element)
            yield list(map(str.__add__, heads, lines)) if len(self._shape) > 1 else lines

    def _sparse(self, column: Column, lengths: list[int]) -> Iterator[list[str]]:
        samples, places, values = entries(column.rows)
        offsets = record_offsets(column)
        records = np.searchsorted(offsets, samples, side="right") - 1
        order = np.lexsort((samples, places, records)) if self._options.transpose else slice(None)
        found = zip(
            values[order].tolist(),
            self._indices(places[order]),
            (samples - offsets[records])[order].tolist(),
            strict=True,
        )
        counts = np.bincount(records, minlength=len(lengths)).tolist()
        for count, length in zip(counts, lengths, strict=True):
            yield [
                f"{'' if value == 1 else self._number % value}"
                f"[{index}{f';{step}' if length > 1 else ''}]"
                for value, index, step in islice(found, count)
            ]

    def _indices(self, places: Array) -> Iterator[str]:
        labels = self._output.labels or ()
        axes = [
            [f"{i}={labels[i]}" if len(labels) == size else str(i) for i in indices.tolist()]
            for size, indices in zip(
                self._shape, np.unravel_index(places, self._shape), strict=True
            )
        ]
        return map(",".join, zip(*axes, strict=True))


def _filled(text: str, codes: Mapping[str, str]) -> str:
    """The text with its codes replaced in one pass, so that a name like a code stays as it is."""
    return _CODE.sub(lambda code: codes.get(code[0], code[0]), text) if text else text
