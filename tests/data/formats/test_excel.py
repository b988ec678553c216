import sys
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data import opening
from expctl.data.trained_reader import TrainedReader
from tests.data.helpers import opened, read, values, write

TABLE = [["size", "ripe", "kind"], [1.125, True, "fig"], [2, False, "fig"], [3.5, True, "pear"]]
STREAMS = {"x": {"columns": "rest"}, "kind": {"categorical": True}}
EXPECTED = {"x": [[1.125, 1], [2, 0], [3.5, 1]], "kind": [[1, 0], [1, 0], [0, 1]]}


def workbook(path="d.xlsx", change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(path)
    return path


def test_a_sheet_as_people_lay_it_out():
    rows = [[], [None, "Harvest of 2024"], [], *([None, *row] for row in TABLE)]
    rows[5][1], rows[5][3] = " 2 ", None
    rows.insert(6, [])

    def change(book):
        book["Fruit"].merge_cells("B2:D2")
        book["Fruit"].merge_cells("D5:D6")
        book["Old"].sheet_state = "hidden"

    path = workbook(change=change, Notes=[["Read me"]], Empty=[], Old=TABLE[:2], Fruit=rows)
    data = opened(path, STREAMS)
    assert values(data) == EXPECTED
    assert data.table_rows()[0].dense().tolist() == [1, 2, 4]


def test_open_document():
    kinds = {str: 'string" office:string-value', bool: 'boolean" office:boolean-value'}
    cell = '<table:table-cell office:value-type="{}="{}"/>'
    rows = "".join(
        "<table:table-row>"
        + "".join(cell.format(kinds.get(type(v), 'float" office:value'), str(v).lower()) for v in r)
        + "</table:table-row>"
        for r in TABLE
    )
    with zipfile.ZipFile("d.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="A">{rows}</table:table>')
    assert read("d.ods", STREAMS) == EXPECTED


def test_sheets_that_are_alike_must_be_named_and_the_model_remembers_which():
    path = workbook(First=[TABLE[0], [9, True, "fig"]], Second=TABLE)
    with pytest.raises(ExpctlError, match=r"any of the sheets First, Second .* reader\.sheet"):
        read(path, STREAMS)
    with pytest.raises(ExpctlError, match=r"no sheet 'Secnd' .* did you mean Second"):
        read(path, STREAMS, sheet="Secnd")
    assert read(path, STREAMS, sheet=1) == read(path, STREAMS, sheet="second") == EXPECTED
    streams = opened(path, STREAMS, sheet="Second").streams
    for later in (path, workbook("new.xlsx", Other=TABLE)):
        assert values(TrainedReader(streams, {}, "double", later).records()) == EXPECTED


def test_a_codebook_that_lists_the_columns_is_not_the_table():
    codebook = [["variable", "meaning"], *([name, f"its {name}"] for name in TABLE[0])]
    assert read(workbook(Codebook=codebook, Data=[["Harvest"], *TABLE]), STREAMS) == EXPECTED


def test_a_stored_number_is_never_taken_for_thousands():
    path = workbook(A=[["a", "b"], [1.125, "1.000,5"], [2.375, "2,25"]])
    assert read(path, {"x": {"columns": "rest"}})["x"] == [[1.125, 1000.5], [2.375, 2.25]]


def test_dates_and_no_header():
    path = workbook(A=[[datetime(2024, 1, 1), 5], [datetime(2024, 1, 3, 6), 7]])
    found = read(path, {"x": {"columns": [1], "date_columns": [0]}}, header=False)["x"]
    assert [row[:5] for row in found] == [[5, -1, 1, 0, 0], [7, 1, 0, 0, 1]]
    assert found[1][-2:] == pytest.approx([1, 0])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["big", True, "fig"], "expected a number in the column size"),
        (TABLE[0], "this row repeats the header"),
        ([6.625, None, "Total"], "this looks like a total"),
    ],
)
def test_a_malformed_row_is_named_by_its_sheet_and_row(row, message):
    path = workbook(A=[["Title\nof two lines"], *TABLE, row])
    with pytest.raises(MalformedData, match=rf"d\.xlsx, sheet A, row 6: {message}"):
        read(path, STREAMS)
    assert read(path, STREAMS, max_errors=1) == EXPECTED


def test_files_that_are_no_sound_workbooks():
    with pytest.raises(MalformedData, match=r"text\.xls is no workbook"):
        read(write("text.xls", "a,b\n1,2\n"), STREAMS)
    with pytest.raises(MalformedData, match=r"cut\.xlsx is truncated or damaged"):
        read(write("cut.xlsx", Path(workbook(A=TABLE)).read_bytes()[:-99]), STREAMS)
    with pytest.raises(MalformedData, match=r"cannot read the workbook old\.xls"):
        read(write("old.xls", b"\xd0\xcf\x11\xe0" + bytes(600)), STREAMS)


def test_a_cell_in_the_far_corner_does_not_end_the_process():
    path = workbook(change=lambda book: book["A"].cell(1_048_576, 16_384, 1), A=TABLE)
    with pytest.raises(MalformedData, match=r"d\.xlsx: .*stray"):
        read(path, STREAMS)


def test_a_workbook_may_not_expand_without_bound(monkeypatch):
    monkeypatch.setattr(opening, "FREELY_UNPACKED", 1 << 20)
    with zipfile.ZipFile(workbook(A=TABLE), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", bytes(1 << 22))
    with pytest.raises(MalformedData, match=r"d\.xlsx unpacks to over 1 MiB and 100 times"):
        read("d.xlsx", STREAMS)


def test_the_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ExpctlError, match=r"python-calamine package; .* its excel extra"):
        read(workbook(Unseen=TABLE), STREAMS)
