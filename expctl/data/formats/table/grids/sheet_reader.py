"""A program that is given a workbook, and prints its sheets' names or the rows of one, as JSON.

It is a process of its own because the library holds every cell up to a sheet's farthest, and ends
the process where that cannot be allocated. It imports nothing of expctl, so that it starts at once.
"""

import io
import json
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

MEMORY = 4 << 30
MOST_CELLS = 50_000_000


def _merged_ranges(sheet: Any) -> Any:
    from python_calamine import MergedCellsNotSupported

    try:
        return sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        return ()


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """The rows that are not empty, from the first column in use. A merged cell fills its rows."""
    if sheet.start is None:
        return
    if sheet.height * sheet.width > MOST_CELLS:
        raise ValueError(
            f"the sheet {sheet.name} spans {sheet.height:,} rows and {sheet.width:,} columns, "
            f"over the limit of {MOST_CELLS:,} cells"
        )
    starts: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in _merged_ranges(sheet):
        if top < bottom and 0 <= left - sheet.start[1] < sheet.width:
            starts.setdefault(top, []).append((left - sheet.start[1], bottom))
    merged: list[tuple[int, int, Any]] = []
    for row, cells in enumerate(sheet.to_python(), sheet.start[0]):
        merged = [entry for entry in merged if entry[1] >= row]
        merged += [(column, bottom, cells[column]) for column, bottom in starts.get(row, ())]
        if any(str(cell).strip() for cell in cells):
            for column, _, value in merged:
                cells[column] = value
            yield row + 1, cells


def main(wanted: list[str]) -> None:
    with suppress(ValueError, OSError):  # There may be a lower limit already.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    rows = [(n, [s.name, s.visible == SheetVisibleEnum.Visible]) for n, s in enumerate(sheets, 1)]
    for row in _rows(book.get_sheet_by_name(sheets[int(wanted[0])].name)) if wanted else rows:
        print(json.dumps(row, default=str))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except BaseException as error:  # A panic of the library is no `Exception`.
        sys.exit(str(error) or type(error).__name__)
