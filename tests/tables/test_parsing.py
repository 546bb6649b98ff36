import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tdkit.tables.frames import one_value
from tdkit.tables.opening import open_table
from tdkit.tables.spelling import Spelling

HOUR, DAY = 3600, 86400


def read(table, want="time", **options):
    with open_table(table, Spelling(**options), ["x"]) as opened:
        return opened.read({"x": want})["x"]


@pytest.fixture(params=["frame", "csv"])
def carried(request, tmp_path):
    """A column of cells, in memory and in a file. Both must be read alike."""

    def carry(*cells):
        frame = pd.DataFrame({"id": "a", "x": cells})
        frame.to_csv(tmp_path / "a.csv", index=False)
        return frame if request.param == "frame" else tmp_path / "a.csv"

    return carry


@pytest.mark.parametrize(
    ("earlier", "later", "gap"),
    [
        ("2024-03-30T12:00:00Z", "2024-03-31T13:00:00+01:00", DAY),
        ("2024-03-30 12:00:00 GMT", "2024-03-31 13:00:00 +0100", DAY),
        ("2024-01-31 23:59:59.5", "2024/2/1 0:00", 0.5),
        ("31/01/2024 11:00 PM", "01/02/2024 12:00 am", HOUR),
        ("1/31/24", "2/1/24", DAY),
        ("Wed Jan 31 23:00:00 2024", "Thu Feb  1 00:00:00 2024", HOUR),
        ("2024-01-31 23:59:59,500", "2024-02-01 00:00:00,000", 0.5),
        ("01.02.2024", "02.02.2024", DAY),
        ("Wednesday, January 31st, 2024", "Thu, 1 Feb 2024 01:00:00 +0000", DAY + HOUR),
        ("30SEP2024", "1-Oct-2024", DAY),
        ("12/2023", "01/2024", 31 * DAY),
        ("2023-12", "2024-01", 31 * DAY),
        ("Dec 2023", "Jan 2024", 31 * DAY),
        ("2023Q4", "2024Q1", 92 * DAY),
        ("Q4 2023", "Q1 2024", 92 * DAY),
        ("2023-W52", "2024-W01", 7 * DAY),
        ("23:30:00", "25:00:00", 1.5 * HOUR),
        ("0 days 23:00:00", "1 days 00:00:00", HOUR),
        (20240131, 20240201, DAY),
        (2024013123, 2024020100, HOUR),
        (202401312300, 202402010000, HOUR),
        (20240131230000, 20240201000000, HOUR),
    ],
)
def test_a_time_that_is_certain_is_read(earlier, later, gap, carried):
    column = read(carried(later, earlier, later))
    assert (column.kind, np.diff(column.values).tolist()) == ("date", [-gap, gap])


@pytest.mark.parametrize(
    ("earlier", "later", "date_format", "gap"),
    [
        ("24-01-30", "24-01-31", "%y-%m-%d", DAY),
        ("24/01/30", "24/01/31", "%y/%m/%d", DAY),
        ("03/04/2024", "04/04/2024", "%d/%m/%Y", DAY),
        ("Dec-23", "Jan-24", "%b-%y", 31 * DAY),
        ("2024-01-01 09:00 EST", "2024-01-01 10:00 EST", "%Y-%m-%d %H:%M EST", HOUR),
        (202352, 202401, "%G%V", 7 * DAY),
        (2023365, 2024001, "%Y%j", DAY),
        (240131, 240201, "%y%m%d", DAY),
        (31012024, 1022024, "%d%m%Y", DAY),
    ],
)
def test_a_time_that_is_not_certain_asks_for_its_format(earlier, later, date_format, gap, carried):
    with pytest.raises(ValueError, match="date_format"):
        read(carried(earlier, later))
    assert np.diff(read(carried(earlier, later), date_format=date_format).values).tolist() == [gap]


@pytest.mark.parametrize("date_format", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_the_name_of_a_zone_is_not_guessed(date_format, carried):
    with pytest.raises(ValueError, match=r"row 2 has .*BST"):
        read(carried("2024-03-30 12:00:00 GMT", "2024-03-31 13:00:00 BST"), date_format=date_format)


@pytest.mark.parametrize(
    "cells", [("2024-02-28", "2024-02-30"), (20240228, 20240230, 20240301), ("13/01/2024", "01/13/2024")]
)
def test_a_day_that_does_not_exist_is_named(cells, carried):
    with pytest.raises(ValueError, match="should hold dates, but row 2"):
        read(carried(*cells))


@pytest.mark.parametrize(
    "cells", [(1, 2), (202312, 202401), (202413, 202452), (1700000000, 1700000060), (200000, 201000)]
)
def test_counts_stay_numbers(cells, carried):
    for options in ({}, {"date_format": "%d/%m/%Y"}):
        assert read(carried(*cells), **options).values.tolist() == list(cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("$1,234.50", "($20)", "-$3", "NA"), [1234.5, -20, -3, np.nan]),
        (("1.234,5 €", "−2", "1\u202f000"), [1234.5, -2, 1000]),
        (("12%", "0.5 %", "-"), [0.12, 0.005, np.nan]),
        (("1,23,456.5", "1e3"), [123456.5, 1000]),
        (("3 kg", "0.5 kg"), [3, 0.5]),
        (("3kg", "0.5kg"), [3, 0.5]),
        (("USD 1,200.50", "USD -3"), [1200.5, -3]),
        (("R$ 1.200,50", "R$ 3"), [1200.5, 3]),
        (("0.30000000000000004", "1.7976931348623157e308"), [0.1 + 0.2, np.finfo(float).max]),
    ],
)
def test_numbers_as_people_write_them(cells, values, carried):
    np.testing.assert_array_equal(read(carried(*cells), "any").values, values)


@pytest.mark.parametrize(
    "cells", [("$5", "$6", "€5"), ("1", "2", "1_0"), ("1,5", "2.5"), ("0",) * 30 + ("?!",)]
)
def test_a_stray_word_among_numbers_is_refused(cells, carried):
    with pytest.raises(ValueError, match="should hold numbers"):
        read(carried(*cells), "any")


@pytest.mark.parametrize(
    "cells",
    [("1.2.3", "2.0.1"), ("2-1", "0-0"), ("A1", "B2"), ("may", "march"), ("F",), ("1234-5", "10-1234")],
)
def test_labels_stay_labels(cells, carried):
    assert read(carried(*cells), "any").plain().tolist() == list(cells)


def test_a_number_with_the_other_decimal_mark_is_refused(carried):
    with pytest.raises(ValueError, match=r"row 1 has '0\.5'.*--decimal"):
        read(carried("0.5", "0.25"), "any", decimal=",")


def test_a_number_typed_as_text_in_a_workbook_can_be_ambiguous(tmp_path):
    pd.DataFrame({"x": ["1.274", "2.125"]}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(ValueError, match="ambiguous numbers"):
        read(tmp_path / "a.xlsx", "any")


def test_a_missing_date_can_be_named(carried):
    assert read(carried("2024-01-01", "9999-12-31"), "any", missing=("9999-12-31",)).given().tolist() == [
        1,
        0,
    ]


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl", "frame"])
def test_a_typed_number_is_not_read_by_the_decimal_mark(suffix, tmp_path):
    frame, path = pd.DataFrame({"x": [1.274, 2.125]}, dtype=object), tmp_path / f"a.{suffix}"
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert read(frame if suffix == "frame" else path, "any", decimal=",").values.tolist() == [1.274, 2.125]


DAYS = [datetime.date(2024, 1, 1), datetime.date(2024, 1, 6)]
TYPED_TIMES = {
    "date32": pd.Series(DAYS, dtype=pd.ArrowDtype(pa.date32())),
    "dates as objects": pd.Series(DAYS),
    "Arrow's duration": pd.Series(pd.to_timedelta([1, 6], "D")).astype(pd.ArrowDtype(pa.duration("ms"))),
    "timedelta in nanoseconds": pd.Series(pd.to_timedelta([1, 6], "D")).astype("m8[ns]"),
    "timedelta in seconds": pd.Series(pd.to_timedelta([1, 6], "D")).astype("m8[s]"),
    "zoned": pd.Series(pd.to_datetime(DAYS)).dt.tz_localize("Asia/Tokyo"),
}


@pytest.mark.parametrize("name", TYPED_TIMES)
def test_typed_times_are_read_from_every_carrier(name, tmp_path):
    import polars

    frame = pd.DataFrame({"x": TYPED_TIMES[name]})
    frame.to_parquet(tmp_path / "pandas.parquet")
    frame.to_csv(tmp_path / "a.csv")
    polars.from_pandas(frame).write_parquet(tmp_path / "polars.parquet")
    for table in (frame, pa.table(frame), polars.from_pandas(frame), *tmp_path.iterdir()):
        column = read(table)
        assert (column.kind, np.diff(column.values).tolist()) == ("date", [5 * DAY]), table


def test_decimals_and_one_value():
    assert read(pd.DataFrame({"x": [decimal.Decimal("1.250"), None]}), "any", decimal=",").values[0] == 1.25
    assert one_value("until", "2 Jan 1970", "date", Spelling()).values.tolist() == [DAY]


def test_ids_are_the_same_with_and_without_a_point_zero(carried):
    assert read(carried("7.0", "8.0"), "id").hashes().tolist() == read(carried(7, 8), "id").hashes().tolist()
    assert len(set(read(carried("7", "07", "7.1", "7.10"), "id").values)) == 4


@pytest.mark.parametrize("cells", [("1.23457E+17", "1.23458E+17"), (1.2345e17, 1.2346e17)])
def test_ids_that_were_rounded_are_refused(cells, carried):
    with pytest.raises(ValueError, match="rounded"):
        read(carried(*cells), "id")


def test_lists_are_read_as_vectors(tmp_path):
    frame = pd.DataFrame({"id": "a", "x": [np.array([0.5, -1]), None, np.array([2.0, 3])]})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for table in (frame, *tmp_path.iterdir()):
        np.testing.assert_array_equal(read(table, "vector").values, [[0.5, -1], [np.nan] * 2, [2, 3]])
    with pytest.raises(ValueError, match="lists of 2 values, but not in row 2"):
        read(pd.DataFrame({"x": [[1, 2], [3]]}), "vector")
