"""A CSV file with a header, whose text a spreadsheet keeps as text."""

from contextlib import ExitStack

import pyarrow as pa
import pyarrow.compute as pc

from expctl.data.writers.base import Output, Request
from expctl.data.writers.numbers import row_texts
from expctl.data.writers.samples import Rows, flat
from expctl.data.writers.sinks import open_sink
from expctl.data.writers.table import Cells, TableWriter, Values, category_cells, distinct, titles

_FORMULA = r"^\s*'*[=+\-@]"
_NUMBER = r"^[-+]?[\d.,]+([eE][-+]?\d+)?%?$"


class CsvWriter(TableWriter):
    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self._sink = open_sink(request.files[0], stack)
        self._labels = {o.name: _fields(pa.array(o.labels)) for o in request.outputs if o.labels}
        self._begun = False

    def write_rows(self, leading: Cells, values: Values, trailing: Cells) -> None:
        outputs = self.request.outputs
        if not self._begun:
            names = [title for out in outputs for title in titles(out)]
            names = distinct([*leading, *names, *trailing])
            self._sink(",".join(_fields(pa.array(names)).to_pylist()) + "\n")
            self._begun = True
        fields = [_fields(cells.cast(pa.string())) for cells in leading.values()]
        fields += [self._cells(output, values[output.name]) for output in outputs]
        fields += [cells.cast(pa.string()) for cells in trailing.values()]
        lines = pc.binary_join_element_wise(*fields, ",").to_pylist()
        self._sink("\n".join([*lines, ""]))

    def _cells(self, output: Output, rows: Rows) -> pa.Array:
        if output.kind == "category":
            return category_cells(output, rows, self._labels.get(output.name)).cast(pa.string())
        return row_texts(flat(rows), self.request.format.precision, ",")


def _fields(cells: pa.Array) -> pa.Array:
    """The texts as fields: quoted if need be, with an apostrophe before what would be a formula."""
    formula = pc.and_not(*(pc.match_substring_regex(cells, regex) for regex in (_FORMULA, _NUMBER)))
    cells = pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, r'[,;\t"\r\n]'), quoted, cells)
