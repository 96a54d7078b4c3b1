"""Frames and arrays in any layout and order, and the roles of their columns."""

import dataclasses
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcnjax.series import Reading, as_kind, codes, frame_kind, to_panel
from tests.series.support import by_name, contents, listed, next_times, one_series, read

DAYS = pd.date_range("2024-01-01", periods=3)


@st.composite
def wide_frames(draw):
    random = np.random.default_rng(draw(st.integers(0, 999)))
    step = draw(st.sampled_from(["h", "D", "B", "W-TUE", "MS", "ME", "QS"]))
    values = random.normal(size=(12, 3))
    values[random.random(values.shape) < 0.2] = np.nan
    times = pd.date_range("2023-12-20", periods=12, freq=step)
    return pd.DataFrame(values, times, ["NA", "a2", "a10"])


@given(wide_frames())
def test_layouts_and_orders_of_rows_agree(wide):
    long = wide.rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")
    panel = read(wide)
    assert by_name(panel) == {
        name: listed(column[column.first_valid_index() : column.last_valid_index()])
        for name, column in wide.items()
    }
    for other in (wide.T, wide[::-1], long.dropna().sample(frac=1, random_state=0)):
        assert contents(read(other)) == contents(panel)


def test_working_in_pieces_changes_nothing(monkeypatch):
    frame = pd.DataFrame({"store": np.repeat([3, 1], 9), "ds": [*range(9)] * 2, "y": range(18)})
    frame = frame.assign(size=frame.store * 2.0, kind=list("abc") * 6).sample(16, random_state=1)
    expected = contents(read(frame, static="size", past="kind"))
    monkeypatch.setattr(codes, "PIECE", 5)
    assert contents(read(frame, static="size", past="kind")) == expected


def test_arrays():
    assert by_name(read([1, 2, 3])) == {"0": [1, 2, 3]}
    assert by_name(read([np.ones(2), [np.nan, 4, None, 5]])) == {"0": [1, 1], "1": [4, None, 5]}
    panel = read(np.ones((130, 2), np.float32))
    assert panel.ids.unique_id.tolist() == list(range(130))
    assert (panel.target.dtype, next_times(panel)) == (np.float32, ["2", "3"])


@pytest.mark.parametrize("data", [np.ones((2, 2, 2)), [], 3.0, ["a", "b"], {"y": [1]}, None])
def test_what_is_not_series_is_refused(data):
    with pytest.raises(ValueError, match=r"not series of numbers|no values"):
        read(data)


def test_indexes_and_series():
    index = pd.MultiIndex.from_product([["b", "a"], DAYS])
    assert by_name(read(pd.Series(range(6), index))) == {"a": [3, 4, 5], "b": [0, 1, 2]}
    panel = read(pd.Series([1, 2], pd.period_range("2024-01", periods=2, freq="M"), name="rain"))
    assert (panel.names, next_times(panel, 1)) == (["rain"], ["2024-03-01"])


def test_ids_keep_their_type_and_their_names_match_a_file(tmp_path):
    frame = pd.DataFrame({"Item": ["x", "x", "y"], "Store": np.int16([10, 2, 2]), "Sales": 1.5})
    frame.to_csv(tmp_path / "data.csv", index=False)
    panel = read(frame)
    assert panel.ids.to_dict("list") == {"Store": [2, 2, 10], "Item": ["x", "y", "x"]}
    assert panel.ids.Store.dtype == np.int16
    assert panel.names == read(tmp_path / "data.csv").names == ["2/x", "2/y", "10/x"]


def test_polars_in_and_out():
    frame = pl.DataFrame({"unique_id": [4, 4, 4], "ds": DAYS.date.tolist(), "y": [1, None, 0]})
    panel = read(frame)
    assert by_name(panel) == {"4": [1, None, 0]}
    assert as_kind(panel.template(2), frame_kind(frame)).schema["unique_id"] == pl.Int64
    assert frame_kind("data.csv") == frame_kind(frame.to_pandas()) == "pandas"


@pytest.mark.parametrize(
    ("columns", "following"),
    [
        ({"Year": [2023, 2024], "Month": [12, 1]}, "2024-02-01"),
        ({"year": [2023, 2024], "month": ["December", "January"]}, "2024-02-01"),
        ({"year": [2023, 2024], "quarter": [4, 1]}, "2024-04-01"),
        ({"day": ["2024-01-01", "2024-01-02"], "hr": [23, 0]}, "2024-01-02 01:00:00"),
        ({"date": DAYS[[0, 0]], "time": ["9:00", "9:15"]}, "2024-01-01 09:30:00"),
        ({"ds": [1970, 1975]}, "1980"),
        ({"id": [7, 7]}, "2"),
    ],
)
def test_columns_of_time(columns, following):
    assert next_times(read(pd.DataFrame({**columns, "v": [1.5, 2]})), 1) == [following]


def test_row_numbers_are_not_an_id_and_a_lone_text_column_is():
    frame = pd.DataFrame({"id": range(6), "date": [*DAYS] * 2, "branch": list("aaabbb"), "v": 0})
    assert read(frame).names == ["a", "b"]


@pytest.mark.parametrize(
    ("columns", "fields", "flag"),
    [
        ({"date": DAYS, "sales": 1, "demand": 2}, {}, "--target"),
        ({"sku": "a", "date": DAYS, "u": 1, "v": 2}, {}, "--target"),
        ({"label": list("abc"), "u": 1, "v": 2}, {}, "--layout rows"),
        ({"from": DAYS, "to": DAYS, "y": 2}, {}, "--time"),
        ({"unique_id": 1, "ds": DAYS, "y": 1, "price": 2}, {"target": "prcie"}, "--target"),
    ],
)
def test_ambiguity_names_its_flag(columns, fields, flag):
    with pytest.raises(ValueError, match=flag):
        read(pd.DataFrame(columns), **fields)


def test_a_saved_reading_reads_other_layouts_and_a_single_row():
    fitted = read(pd.DataFrame({"a": 1.5, "b": 2.5}, DAYS)).reading
    saved = Reading(**json.loads(json.dumps(dataclasses.asdict(fitted))))
    assert saved == fitted == Reading(known=(), frequency="D")
    panel = to_panel(one_series(DAYS[:1]).assign(sku="b"), saved, 2)
    assert (panel.names, next_times(panel)) == (["b"], ["2024-01-02", "2024-01-03"])


@pytest.mark.parametrize(
    "fields",
    [{"layout": "wide"}, {"frequency": "often"}, {"known": "price", "past": ["Price"]}],
)
def test_readings_are_validated(fields):
    with pytest.raises(ValueError, match=f"--{next(iter(fields))}"):
        Reading(**fields)
