"""Frequencies, anchors, zones, and steps with no row or two."""

import numpy as np
import pandas as pd
import pytest

from tests.series.support import by_name, next_times, one_series, read

ALIASES = "s 15min h 6h D 3D B W-MON 2W-FRI 4W-SUN SMS SME MS ME BME BMS 2MS QS-FEB QE-DEC"


@pytest.mark.parametrize("alias", [*ALIASES.split(), "YS-JUL", "YE-DEC"])
def test_frequencies_survive_gaps_and_continue_their_anchor(alias):
    times = pd.date_range("2022-10-03", periods=18, freq=alias)
    panel = read(one_series(times[:16].delete([3, 4, 9])))
    assert panel.reading.frequency == alias
    assert panel.timeline.tolist() == times.tolist()
    assert np.flatnonzero(np.isnan(panel.target)).tolist() == [3, 4, 9]


@pytest.mark.parametrize("frequency", [None, "M", "ME", "MS", "monthly"])
@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["2023-11-30", "2023-12-31", "2024-01-31"], ["2024-02-29", "2024-03-31"]),
        (["2023-12-15", "2024-01-15"], ["2024-02-15", "2024-03-15"]),
    ],
)
def test_the_anchor_is_the_datas_own_under_any_alias(times, following, frequency):
    assert next_times(read(one_series(times), frequency=frequency)) == following


def test_weeks_may_end_on_different_days():
    days = ["2024-01-01", "2024-01-08", "2024-01-04", "2024-01-11", "2024-01-18"]
    panel = read(one_series(days).assign(sku=list("aabbb")))
    assert [next_times(panel, 1, series) for series in (0, 1)] == [["2024-01-15"], ["2024-01-25"]]
    assert any("1 of 2 series end before" in note for note in panel.notes)


@pytest.mark.parametrize(("alias", "count"), [("h", 80), ("D", 6), ("12h", 9)])
def test_daylight_saving(alias, count):
    times = pd.date_range("2022-10-28", periods=count, freq=alias, tz="Europe/Amsterdam")
    panel = read(one_series(times[:-2]))
    assert panel.timeline.tolist() == times.tolist()
    assert (str(panel.timeline.tz), panel.reading.frequency) == ("Europe/Amsterdam", alias)


def test_offsets_in_text_keep_both_hours_and_local_midnight():
    hours = pd.date_range("2022-10-30", periods=5, freq="h", tz="Europe/Amsterdam")
    panel = read(one_series(hours.astype(str)))
    assert (panel.lengths[0], next_times(panel, 1)) == (5, ["2022-10-30 04:00:00+01:00"])
    days = pd.date_range("2022-10-29", periods=4, tz="Europe/Amsterdam")
    assert next_times(read(one_series(days.astype(str))), 1) == ["2022-11-02"]


@pytest.mark.parametrize(
    ("alias", "stated"), [("W", "D"), ("D", "W"), ("MS", "D"), ("h", "D"), ("QS", "MS"), ("B", "h")]
)
def test_another_frequency_than_the_given_one_is_refused(alias, stated):
    with pytest.raises(ValueError, match=f"frequency is {alias}.*, not {stated}"):
        read(one_series(pd.date_range("2024-01-01", periods=12, freq=alias)), frequency=stated)


@pytest.mark.parametrize(
    ("alias", "stray", "message"),
    [
        ("W-MON", "2024-01-17", r"row 8: '2024-01-17' is off the grid \(W-MON\)"),
        ("MS", "2024-03-09", "row 8: '2024-03-09' is off the grid"),
        ("h", "2024-01-01 03:07", "row 8: '2024-01-01 03:07:00' is off the grid"),
        ("s", "9999-12-31", "row 8: '9999-12-31' is .* the limit is 1,000"),
        ("D", "1024-01-05", "row 8: '1024-01-05' is .* the limit is 1,000"),
    ],
)
def test_a_stray_date_is_named(alias, stray, message):
    times = [*pd.date_range("2024-01-01", periods=8, freq=alias), pd.Timestamp(stray)]
    with pytest.raises(ValueError, match=message):
        read(one_series(times))


def test_a_row_can_be_a_step():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta([9001, 0, 407, 77777], unit="s")
    with pytest.raises(ValueError, match="--frequency none"):
        read(one_series(times))
    panel = read(one_series(times, [3, 1, 2, 4]), frequency="none")
    assert (by_name(panel), next_times(panel)) == ({"y": [1, 2, 3, 4]}, ["4", "5"])


def test_sales_with_absent_rows_need_an_answer():
    days = pd.to_datetime([0, 7, 21, 7, 14], unit="D", origin="2024-01-01")
    sales = one_series(days, [3, 1, 2, 5, 6]).assign(sku=list("aaabb"))
    with pytest.raises(ValueError, match=r"'a' after '2024-01-08'.*--absent zero.*unknown"):
        read(sales)
    assert by_name(read(sales, absent="zero")) == {"a": [3, 1, 0, 2], "b": [5, 6, 0]}
    assert by_name(read(sales, absent="unknown")) == {"a": [3, 1, None, 2], "b": [5, 6]}
    assert read(sales.assign(y=sales.y - 1)).reading.absent == "unknown"
    pivoted = sales.pivot(index="ds", columns="sku", values="y")
    assert by_name(read(pivoted, absent="zero")) == {"a": [3, 1, 0, 2], "b": [5, 6, 0]}


def test_a_blank_value_stays_unknown_and_an_empty_series_is_left_out():
    frame = one_series([0, 1, 3, 0], [1, np.nan, 2, np.nan]).assign(sku=list("bbba"))
    panel = read(frame, absent="zero")
    assert by_name(panel) == {"b": [1, None, 0, 2]}
    assert any("left out: 'a'" in note for note in panel.notes)


@pytest.mark.parametrize(
    ("merge", "expected"), [("sum", [1, 6, None, 0]), ("mean", [1, 3, None, 0])]
)
def test_duplicates_are_merged_on_request(merge, expected):
    frame = one_series([0, 1, 1, 2, 2, 3], [1, 2, 4, np.nan, np.nan, 0]).assign(price=range(6))
    panel = read(frame, duplicates=merge, past="price")
    assert (by_name(panel)["y"], by_name(panel, "price")["y"]) == (expected, [0, 1.5, 3.5, 5])


@pytest.mark.parametrize(("first", "count"), [(0, 3), (0, 14), (1, 12), (2, 11)])
@pytest.mark.parametrize("days", [[29], [30], [15, 30, 31]])
def test_a_late_day_of_the_month_falls_on_the_last_of_a_short_one(days, first, count):
    def dates(day):
        months = range(first, first + count + 2)
        return [pd.Timestamp("2022-01-01") + pd.DateOffset(months=n, day=day) for n in months]

    frame = pd.concat(one_series(dates(day)[:-2]).assign(sku=day) for day in days)
    panel = read(frame, absent="zero")
    assert (panel.reading.frequency, panel.lengths[-1]) == ("MS", count)
    for series, day in enumerate(days):
        assert panel.timeline[panel.starts[series] :][: count + 2].tolist() == dates(day)
