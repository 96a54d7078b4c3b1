"""Covariates, future rows, and the frames that a panel writes of itself."""

import numpy as np
import pandas as pd
import pytest

from tcnjax.series import to_panel, write_table
from tests.series.support import by_name, contents, one_series, read

DAYS = pd.date_range("2024-01-01", periods=6)


@pytest.fixture
def shops():
    """Each has three days of history and three of future."""
    return pd.DataFrame(
        {
            "store": np.repeat(["=a", "007"], 6),
            "date": [*DAYS] * 2,
            "sales": [0, np.nan, 2, *[np.nan] * 3, 3, 4, 5, *[np.nan] * 3],
            "price": np.arange(12.0),
            "event": list("xyxzxy") * 2,
            "visits": [True, False, True, None, None, None] * 2,
            "area": [None, *["north"] * 5, *["south"] * 6],
        }
    )


def test_trailing_rows_are_the_future(shops):
    panel = read(shops, static="area")
    assert panel.reading.known == ("price", "event")
    assert by_name(panel) == {"007": [3, 4, 5, None, None], "=a": [0, None, 2, None, None]}
    assert by_name(panel, "price") == {"007": [6, 7, 8, 9, 10], "=a": [0, 1, 2, 3, 4]}
    assert by_name(panel, "event")["=a"] == list("xyxzx")
    assert panel.static.area.tolist() == ["south", "north"]
    assert any("Not used: 'visits'" in note for note in panel.notes)
    panel.require_future(2)


def test_past_only_covariates_stop_at_the_origin(shops):
    panel = read(shops, known="event", past=["price", "visits"])
    assert by_name(panel, "price")["=a"] == [0, 1, 2, None, None]
    assert by_name(panel, "visits")["=a"] == [1, 0, 1, None, None]


def test_a_static_column_may_not_vary(shops):
    with pytest.raises(ValueError, match=r"row 0: 'price' is 0.0 here .*'=a'.*--static"):
        read(shops, static="price")


def test_a_future_table_equals_trailing_rows(shops):
    shops = shops.drop(columns=["visits", "area"])
    past, future = shops[shops.date < DAYS[3]], shops.assign(sales=np.nan)[::-1]
    standard = future.rename(columns={"store": "unique_id", "date": "ds", "sales": "y"})
    for table in (future, standard):
        assert contents(read(past, future=table)) == contents(read(shops))


def test_a_calendar_applies_to_every_series_and_may_supply_the_past(shops):
    calendar = pd.DataFrame({"day": DAYS, "holiday": [1, 0, 0, 0, 1, 0]})
    panel = read(shops[shops.date < DAYS[3]], future=calendar)
    assert by_name(panel, "holiday") == {"007": [1, 0, 0, 0, 1], "=a": [1, 0, 0, 0, 1]}
    with pytest.raises(ValueError, match="row 6 repeats the time of the future table, row 0"):
        read(shops, future=pd.concat([calendar, calendar.assign(holiday=7)]))


def test_a_future_table_may_have_part_of_the_id():
    frame = one_series([0, 1] * 3).assign(store=[1, 1, 1, 1, 2, 2], item=list("aabbaa"), open=0)
    future = pd.DataFrame({"store": [2, 1], "ds": 2, "open": [8, 9]})
    assert by_name(read(frame, future=future), "open") == {
        "1/a": [0, 0, 9],
        "1/b": [0, 0, 9],
        "2/a": [0, 0, 8],
    }


def test_future_rows_follow_on_where_a_row_is_a_step():
    frame = one_series(DAYS[[0, 2]]).assign(x=[1, 2])
    dated = pd.DataFrame({"ds": DAYS[[5, 0, 3]], "x": [4, 9, 3]})
    for future in (dated, pd.DataFrame({"x": [3, 4]}), pd.DataFrame({"ds": [3, 2], "x": [4, 3]})):
        assert by_name(read(frame, future=future, frequency="none"), "x") == {"y": [1, 2, 3, 4]}


def test_a_missing_future_value_is_named(shops):
    panel = read(shops.drop(index=4), known=["event", "price"])
    message = r"'event' has no value for '=a' at 2024-01-05 \(2 missing.*--future.*--template"
    with pytest.raises(ValueError, match=message):
        panel.require_future(2)


def test_a_column_of_rare_events_may_be_blank_ahead():
    frame = one_series(DAYS, [1, 0, 1, 0, None, None]).assign(event=["fair", *[None] * 5])
    read(frame, known="event").require_future(2)


@pytest.mark.parametrize("zone", [None, "Europe/Amsterdam"])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_filled_template_is_a_future_table(shops, tmp_path, suffix, zone):
    shops["date"] = [*pd.date_range("2022-10-27", periods=6, tz=zone)] * 2
    past = shops.drop(index=[4, 5, 9, 10, 11])
    template = read(past, known="price").template(2)
    assert template.columns.tolist() == ["unique_id", "ds", "price"]
    write_table(template.fillna({"price": -1}), path := tmp_path / f"future{suffix}")
    panel = read(past, future=path)
    assert by_name(panel, "price") == {"007": [6, 7, 8, -1, -1], "=a": [0, 1, 2, 3, -1]}


@pytest.mark.parametrize("fields", [{}, {"id": ["store", "item"]}, {"frequency": "none"}])
def test_a_tail_reads_back(shops, tmp_path, fields):
    fields = {"known": ["price", "event"], "past": "visits", "static": "area", **fields}
    panel = read(shops.assign(item=1), **fields)
    panel.tail(2).to_parquet(tmp_path / "tail.parquet")
    again = to_panel(tmp_path / "tail.parquet", panel.tail_reading, 2)
    pd.testing.assert_frame_equal(again.ids, panel.ids)
    # The series that would start in a gap keeps the value before it.
    assert contents(again) == contents(read(shops.assign(item=1).drop(index=6), **fields)) | {
        "next": contents(panel)["next"]
    }
