import csv

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from tcnjax.series import read_table, require_table_path, write_table

TEXTS = ["=1+1", "+x", "-x", "@x", "'=x", "{=A1}", "007", "http://x", "a,b"]


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def frame():
    days = pd.date_range("2024-01-01", periods=len(TEXTS))
    return pd.DataFrame({"=id": TEXTS, "ds": days, "y": [-1.5] * 8 + [np.nan]})


@pytest.mark.parametrize("suffix", [".csv", ".XLSX", ".parquet"])
def test_tables_read_back(frame, tmp_path, suffix):
    write_table(frame, tmp_path / f"out{suffix}")
    again = read_table(tmp_path / f"out{suffix}")
    pd.testing.assert_frame_equal(again.reset_index(drop=True), frame)


@pytest.mark.parametrize("dtype", ["category", "str", object, pd.ArrowDtype(pa.string())])
def test_text_is_no_formula_and_numbers_stay_numbers(frame, tmp_path, dtype):
    write_table(frame.astype({"=id": dtype}), tmp_path / "out.csv")
    rows = cells(tmp_path / "out.csv")
    assert rows[:2] == [["'=id", "ds", "y"], ["'=1+1", "2024-01-01", "-1.5"]]
    assert not [row for row in rows if row[0][0] in "=+-@"]

    write_table(frame, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ("=id", *TEXTS)
    ]
    assert (sheet["B2"].value, sheet["C2"].value) == (pd.Timestamp("2024-01-01"), -1.5)


def test_every_kind_of_cell_is_written_as_it_prints(tmp_path):
    columns = {
        "text": ["zo\u00eb", None, 'a\r"b"'],
        "mixed": [-1, "-x", None],
        "flag": [True, False, True],
        "time": pd.to_datetime(["2024-01-01 06:00", None, "2024-01-01 07:00"], utc=True),
        "large, whole": [2**62 + 1, 0, -3],
        7: np.float32([0.1, np.nan, np.inf]),
    }
    frame = pd.DataFrame(columns)
    write_table([frame[:2], frame[2:2], frame[2:]], tmp_path / "out.csv")
    assert cells(tmp_path / "out.csv") == [
        list(map(str, columns)),
        ["zo\u00eb", "-1", "True", "2024-01-01 06:00:00+00:00", str(2**62 + 1), "0.1"],
        ["", "'-x", "False", "", "0", ""],
        ['a\r"b"', "", "True", "2024-01-01 07:00:00+00:00", "-3", "inf"],
    ]
    assert (tmp_path / "out.csv").read_bytes().count(b"\r\n,'-x,False,,0,\r\n") == 1


def test_nothing_is_replaced_or_left_half_written(frame, tmp_path):
    write_table(frame, tmp_path / "out.csv")
    with pytest.raises(FileExistsError):
        write_table(frame, tmp_path / "out.csv")
    with pytest.raises(ValueError, match=r"\.xlsx"):
        require_table_path(tmp_path / "out.json")
    with pytest.raises(ValueError, match="Excel's limit"):
        write_table(pd.DataFrame({"y": np.zeros(2**20)}), tmp_path / "big.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
