"""Files as people save them give the same series, or a message that names the row."""

import datetime
import gzip
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tcnjax.series import read_table
from tests.series.support import by_name, next_times, one_series, read

SPELLINGS = {
    "european": "\ufeffSKU;Date;Sales\r\n007;12.01.2024;1.234,5\r\n007;13.01.2024;-2\r\n",
    "titled": "Report\nMade,2024-02-01\n\nsku,date,sales\n007,2024-01-12,1234.5\n,,\n"
    "007,2024-01-13,-2\nTotal,,1232.5\n\nSource: the till\n",
    "newest first": 'sku,date,sales\n007,"Jan 13, 2024",(2)\n007,"Jan 12, 2024","$1,234.50"\n',
    "padded tabs": " sku \t date\tsales\n007 \t 1/12/24\t1 234.5\n 007\t1/13/24 \t\u22122\n",
    "units": "sku,date,sales\n,,kg\n007,20240112,1.2345e3\n007,20240113,2-\n",
    "joined": "sku,ds,y\n007,12-Jan-24,1234.5\nsku,ds,y\n007,13-Jan-24,-2\n",
    "saved index": ",sku,date,sales\n0,007,45303,1234.5\n1,007,45304,-2\n",
    "headerless": "shop,2024-01-12,1234.5\nshop,2024-01-13,-2\n",
    "a row a series": "sku,12/01/2024,13/01/2024,Total\n007,1234.5,-2,1232.5\n",
    "a column a series": "date,007\n2024-01-12,1234.5\n2024-01-13,-2\n",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_give_the_same_series(saved, name):
    panel = read(saved(SPELLINGS[name]))
    assert by_name(panel) == {"shop" if name == "headerless" else "007": [1234.5, -2]}
    assert next_times(panel) == ["2024-01-14", "2024-01-15"]


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["Nov-68", "Dec-68", "Jan-69"], "1969-02-01"),
        (["2023Q3", "2023-Q4", "Q1 2024"], "2024-04-01"),
        (["2020-W52", "2020-W53", "2021-W01"], "2021-01-11"),
        (["202311", "202312", "202401"], "2024-02-01"),
        (["11.2023", "12.2023", "01.2024"], "2024-02-01"),
        (["1/13/2024 11:00 PM", "1/14/2024 12:00 AM"], "2024-01-14 01:00:00"),
        (["Monday 1st January 2024", "Tuesday 2nd January 2024"], "2024-01-03"),
        (["2024-01-01T00:00Z", "2024-01-01T00:30Z"], "2024-01-01 01:00:00+00:00"),
        (["1704067200", "1704067260"], "2024-01-01 00:02:00+00:00"),
        (["1972", "1973"], "1974"),
        (["2008/09", "2009/10"], "2010"),
        (["1998-1999", "1999-2000"], "2000"),
        (["2008-09", "2008-10"], "2008-11-01"),
    ],
)
def test_spellings_of_time(times, following):
    assert next_times(read(one_series(times)), 1) == [following]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("01/02/2024;1\n01/03/2024;2", r"row 4: '01/02/2024' could be .*--dates day-first"),
        ("13/01/24;1\n13/01/25;2\n01/14/26;3", r"row 6: '01/14/26' is not a"),
        ("24-01-13;1\n24-01-14;2", "--dates year-first"),
        ("Jan 10;1\nJan 11;2\nJan 12;3", "has no year"),
        ("2024-01-01;7\n2024-01-02;1.234", r"row 5, column 'y': '1.234' .*--decimal"),
        ("2024-01-01;1,5\n2024-01-02;2,5\n2024-01-03;1.5", r"row 6, .*'1.5' .*--decimal"),
        ("2024-01-01;1\n\n2024-01-02;soon", r"row 6, column 'y': 'soon' is not a number"),
        ("2024-01-01;1\n2024-01-02;inf", r"row 5, column 'y': inf is infinite"),
        ("2024-01-01;1\n2024-02-30;2", r"row 5: '2024-02-30' is not a date"),
        ("2024-01-01;1\n;2\n2024-01-03;2", r"row 5 has no 'ds'"),
        ("2024-01-01;1\n2024-01-02;2;5\n2024-01-03;2", r"row 5 has more cells"),
        ("2024-01-01;1\n2024-01-02;2\n2024-01-02;3", r"row 6: '2024-01-02' .*row 5.*--duplicates"),
    ],
)
def test_errors_name_the_row_the_value_and_the_flag(saved, rows, message):
    with pytest.raises(ValueError, match=message):
        read(saved(f"A title\n\nds;y\n{rows}\n"))


def test_flags_settle_what_is_ambiguous(saved):
    path = saved("ds;y\n01/02/2024;1.234\n01/03/2024;2.000\n")
    european = read(path, dates="day-first", decimal=",")
    assert (european.target.tolist(), next_times(european, 1)) == ([1234, 2000], ["2024-04-01"])
    american = read(path, dates="month-first", decimal=".")
    assert (american.target.tolist(), next_times(american, 1)) == ([1.234, 2], ["2024-01-04"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jahr;Umsatz\n2022;5\n2021;4\n2020;1\n", {"Umsatz": [1, 4, 5]}),
        ("5\n6\n7\n", {"0": [5, 6, 7]}),
        ("Title\nrain\n1,5\n2,25\n3\n", {"rain": [1.5, 2.25, 3]}),
        ("1.5  2\n3  4.5\n5  6\n", {"0": [1.5, 3, 5], "1": [2, 4.5, 6]}),
        (",2.5\n3,4\n5,6\n", {"0": [3, 5], "1": [2.5, 4, 6]}),
        ("a,5,9\nb,1,7,4,2\nc,3\n", {"a": [5, 9], "b": [1, 7, 4, 2], "c": [3]}),
        ("name,2021,2022\nNA,5,9\nEU,1,\n", {"EU": [1], "NA": [5, 9]}),
    ],
)
def test_files_without_dates(saved, text, expected):
    assert by_name(read(saved(text))) == expected


def test_gzip_parquet_and_tsf(tmp_path, saved):
    expected = {"T1": [1, None, 3.5], "T2": [4]}
    tsf = (
        "# Notes\n@attribute series_name string\n@attribute start_timestamp date\n"
        "@frequency monthly\n@data\nT1:1999-12-31 00-00-00:1,?,3.5\nT2:2000-01-31 00-00-00:4\n"
    )
    panel = read(saved(tsf, "data.tsf"))
    assert (by_name(panel), next_times(panel, series=1)) == (expected, ["2000-02-29", "2000-03-31"])
    frame = panel.tail(9)
    frame.to_parquet(tmp_path / "data.parquet")
    (tmp_path / "data.tsv.gz").write_bytes(gzip.compress(frame.to_csv(sep="\t").encode()))
    for name in ("data.parquet", "data.tsv.gz"):
        assert by_name(again := read(tmp_path / name)) == expected
        assert again.ids.unique_id.dtype == "str"


def test_a_workbook_with_a_cover_a_title_and_mixed_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me"
    sheet = book.create_sheet("Sales")
    day = datetime.date
    for row in (["Sales"], [], ["store", "date", "sales"], [7, day(2024, 1, 12), 1.234]):
        sheet.append([None, *row])
    sheet.append([None, 7, "13/01/2024", "2,5"])
    book.save(path := tmp_path / "book.xlsx")
    panel = read(path)
    assert (by_name(panel), panel.ids.unique_id.tolist()) == ({"7": [1.234, 2.5]}, [7])
    assert read_table(path, sheet="Sales").index.tolist() == [4, 5]
    with pytest.raises(ValueError, match="--sheet 'Sheet', 'Sales'"):
        read(path, sheet="Costs")


def test_merged_cells_give_their_id_to_each_row(tmp_path):
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["sku", "week"])
    pd.Series(range(4), index, name="sales").to_excel(tmp_path / "book.xlsx")
    assert by_name(read(tmp_path / "book.xlsx")) == {"a": [0, 1], "b": [2, 3]}


def test_read_table_types_columns_and_keeps_row_numbers(saved):
    frame = read_table(saved("Run 4\nat;probe;volts\n13.01.2024 10:00;007;1,5\n\n;NA;\n"))
    expected = pd.DataFrame(
        {
            "at": pd.to_datetime(["2024-01-13 10:00", None]),
            "probe": ["007", "NA"],
            "volts": [1.5, np.nan],
        },
        index=pd.Index([3, 5], name="row"),
    )
    pd.testing.assert_frame_equal(frame, expected)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.tsf", "a.csv"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff\xfe\x00 not a table")
    with pytest.raises((ValueError, OSError), match=name):
        read(tmp_path / name)


def test_importing_loads_no_heavy_library():
    program = """import sys, tcnjax.series
assert not {"jax", "polars", "narwhals", "xlsxwriter", "python_calamine"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "text",
    [
        "Year,Q1,Q2,Q3,Q4,Total\n2023,1,2,3,4,10\n2024,5,,,,5\n",
        "Quarter,2023,2024\nQ1,1,5\nQ2,2,\nQ3,3,\nQ4,4,\nTotal,10,5\n",
    ],
)
def test_years_by_quarters_are_one_series(saved, text):
    panel = read(saved(text))
    assert (by_name(panel), next_times(panel, 1)) == ({"y": [1, 2, 3, 4, 5]}, ["2024-04-01"])


def test_years_by_months_are_a_series_for_each_id():
    index = pd.MultiIndex.from_product([["a", "b"], [2023, 2024]], names=["store", "Year"])
    months = pd.date_range("2024", periods=12, freq="MS").month_name()
    frame = pd.DataFrame(np.arange(48).reshape(4, 12), index, months)
    assert by_name(read(frame)) == {"a": [*range(24)], "b": [*range(24, 48)]}
    with pytest.raises(ValueError, match="starts its years with 'April'"):
        read(frame[np.roll(months, -3)])
    assert by_name(read(frame.assign(sales=[4, 3, 2, 1]))) == {"a": [4, 3], "b": [2, 1]}


@pytest.mark.parametrize(
    ("header", "following"),
    [
        ("45231,45261,45292", "2024-02-01"),
        ("45278,45285,45292", "2024-01-08"),
        ("202311,202312,202401", "2024-02-01"),
        ("20231230,20231231,20240101", "2024-01-02"),
    ],
)
def test_a_header_of_numbers_that_spell_dates_is_no_series(saved, header, following):
    panel = read(saved(f"sku,{header}\na,5,0,9\n"))
    assert (by_name(panel), next_times(panel, 1)) == ({"a": [5, 0, 9]}, [following])


def test_helper_columns_error_cells_and_summary_rows(saved):
    rows = "2024-01-01,2024,1,5\n2024-01-02,2024,1,#DIV/0!\n2024-01-03,2024,1,7\n"
    panel = read(saved(f"Date,Year,Month,Revenue\n{rows}Total,,,12\nAverage,,,6\n"))
    assert by_name(panel) == {"Revenue": [5, None, 7]}
