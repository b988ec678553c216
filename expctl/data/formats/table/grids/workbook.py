"""The sheets of an Excel or OpenDocument workbook."""

import json
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from io import BytesIO
from tempfile import TemporaryFile

from expctl.core.errors import MalformedData, NeedsReaderKey
from expctl.core.extras import require
from expctl.data.formats.table.grids import sheet_reader
from expctl.data.formats.table.grids.grid import Grid, Row
from expctl.data.opening import check_expansion, open_bytes

_MOST_EXPANSION = 100
"""A workbook's XML is mostly a tenth of its size, and all of it must be parsed at once."""
_SIGNATURES = (b"PK", b"\xd0\xcf\x11\xe0")


def sheet_names(path: str) -> dict[str, bool]:
    """The sheets' names in their order, each with whether it is visible."""
    listed = Grid.of(path, "sheets", None, lambda _: _read(path, []))
    return {
        name: visible == "true"
        for rows in listed.rows([0, 1])
        for name, visible in zip(
            *(cells.to_pylist() for cells in rows.columns.values()), strict=True
        )
    }


def sheet(path: str, number: int, decimal: str | None) -> Grid:
    return Grid.of(path, ["sheet", number], decimal, lambda _: _read(path, [str(number)]))


def _read(path: str, arguments: list[str]) -> Iterator[Row]:
    require("python_calamine", "excel", f"the workbook {path}")
    command = [sys.executable, "-P", sheet_reader.__file__, *arguments]
    with TemporaryFile() as rows:
        done = subprocess.run(command, input=_content(path), stdout=rows, stderr=subprocess.PIPE)
        if done.returncode:
            raise MalformedData(f"cannot read the workbook {path}: {_reason(done.stderr)}")
        rows.seek(0)
        yield from (Row(*json.loads(line)) for line in rows)


def _reason(complaint: bytes) -> str:
    text = complaint.decode(errors="replace").strip()
    reason = text.rpartition("\n")[2] or "it is damaged"
    if "memory" in text.lower():
        reason = f"it takes more than the limit of {sheet_reader.MEMORY >> 30} GiB of memory"
    return reason + "; is there a stray cell far from the table?" * ("limit" in reason)


def _content(path: str) -> bytes:
    with open_bytes(path) as file:
        if not (content := file.read()).startswith(_SIGNATURES):
            raise NeedsReaderKey(
                f"{path} is no workbook; if it is text, set reader.format to csv", "format"
            )
        if content.startswith(b"PK"):
            try:
                unpacked = sum(m.file_size for m in zipfile.ZipFile(BytesIO(content)).infolist())
            except (ValueError, NotImplementedError) as error:
                raise zipfile.BadZipFile(error) from error
            check_expansion(path, len(content), unpacked, _MOST_EXPANSION)
    return content
