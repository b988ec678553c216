import calendar
from datetime import UTC, datetime, timedelta
from math import cos, pi, sin

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.datetime import to_excel

from expctl.core.errors import ExpctlError, MalformedData
from expctl.data.trained_reader import TrainedReader
from tests.data.helpers import opened, read, values, write

DAYS = [datetime(2023, 12, 25) + timedelta(days=11 * n) for n in range(8)]
TIMES = [day + timedelta(hours=3 * n, minutes=n) for n, day in enumerate(DAYS)]
STREAMS = {"x": {"columns": "rest", "date_columns": ["when"]}}


def features(time, first, last):
    """By Python's own calendar."""
    hours = (time.hour + time.minute / 60) / 24
    year = (time.timetuple().tm_yday - 1 + hours) / (365 + calendar.isleap(time.year))
    month = (time.day - 1 + hours) / calendar.monthrange(time.year, time.month)[1]
    waves = [wave(2 * pi * turn) for turn in (year, month, hours) for wave in (sin, cos)]
    return [2 * (time - first) / (last - first) - 1, *np.eye(7)[time.weekday()], *waves]


def table(cells, name="d.csv"):
    return write(name, "n;when\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))


def expected(times, span=None):
    return [[n, *features(t, *(span or (times[0], times[-1])))] for n, t in enumerate(times)]


@pytest.mark.parametrize(
    ("times", "spelling"),
    [
        *(
            (DAYS, s)
            for s in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d")
        ),
        *((TIMES, s) for s in ("%Y-%m-%dT%H:%M:%S+09:00", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p")),
    ],
)
def test_dates_as_people_spell_them_go_by_the_local_clock(times, spelling):
    found = read(table(time.strftime(spelling) for time in times), STREAMS)["x"]
    np.testing.assert_allclose(found, expected(times), atol=1e-9)


@pytest.mark.parametrize("scale", [1, 1000])
def test_seconds_and_milliseconds_since_1970(scale):
    path = table(int(time.replace(tzinfo=UTC).timestamp() * scale) for time in TIMES)
    np.testing.assert_allclose(read(path, STREAMS)["x"], expected(TIMES), atol=1e-9)


def test_a_spreadsheets_numbers_for_days():
    path = table(map(to_excel, TIMES))
    np.testing.assert_allclose(read(path, STREAMS)["x"], expected(TIMES), atol=1e-9)


def test_typed_times_beside_text_in_single_precision():
    pq.write_table(pa.table({"when": TIMES, "shop": list("abababab")}), "d.parquet")
    streams = {"x": {"columns": ["shop"], "date_columns": "when", "sparse": True}}
    rows = [[1 - n % 2, n % 2, *row] for n, *row in expected(TIMES)]
    np.testing.assert_allclose(read("d.parquet", streams, precision="float")["x"], rows, atol=1e-6)


def test_the_span_is_that_of_train():
    keys = {"holdout": {"test": 0.25}, "split": {"time": "when"}}
    found = read(table(DAYS), STREAMS, "test", **keys)["x"]
    np.testing.assert_allclose(found, expected(DAYS, (DAYS[0], DAYS[5]))[6:], atol=1e-9)


def test_the_model_reads_a_later_date_in_the_order_of_training():
    streams = opened(table(day.strftime("%m/%d/%Y") for day in DAYS), STREAMS).streams
    row = [0, *features(datetime(2024, 2, 3), DAYS[0], DAYS[-1])]
    given = ("02/03/2024", "2024-02-03", datetime(2024, 2, 3))
    for data in (table(given[:1], "new.csv"), *([{"when": when, "n": 0}] for when in given)):
        found = values(TrainedReader(streams, {}, "double", data).records())["x"]
        np.testing.assert_allclose(found, [row], atol=1e-9)


def test_an_ambiguous_column_is_refused_until_its_order_is_given():
    path = table(["01/02/2024", "01/03/2024"])
    with pytest.raises(ExpctlError, match=r"'01/02/2024' is ambiguous.*x\.date_order"):
        read(path, STREAMS)
    found = read(path, {"x": {**STREAMS["x"], "date_order": "day_first"}})["x"]
    times = [datetime(2024, 2, 1), datetime(2024, 3, 1)]
    np.testing.assert_allclose(found, expected(times), atol=1e-9)


def test_an_empty_cell_gets_the_means_and_other_text_is_malformed(caplog):
    found = np.array(read(table([*DAYS, "NA"]), STREAMS)["x"])
    np.testing.assert_allclose(found[-1, 1:], found[:-1, 1:].mean(axis=0), atol=1e-9)
    assert "line 10: the column when has no date" in caplog.text
    with pytest.raises(MalformedData, match="line 10: the column when has no date"):
        read("d.csv", {"x": {"date_columns": ["when"]}})
    with pytest.raises(MalformedData, match=r"line 10: expected a date .* found '2024-02-30'"):
        read(table([*DAYS, "2024-02-30"]), STREAMS)
    with pytest.raises(ExpctlError, match="the column when has no date in any record"):
        read(table([1, 2]), STREAMS)
