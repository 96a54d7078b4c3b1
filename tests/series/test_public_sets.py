"""Real files, against the sizes that their makers state and against plain pandas."""

import numpy as np
import pandas as pd
import pytest

from tests.series.support import by_name, next_times, read


@pytest.mark.parametrize(
    ("file", "count", "steps", "frequency", "following"),
    [
        ("m4_hourly/Hourly-train.csv", 414, 169 * 700 + 245 * 960, "none", "700"),
        ("carparts/carparts.csv", 2674, 2674 * 51 - 6122, "MS", "2002-04-01"),
        ("exchange_rate/exchange_rate.txt.gz", 8, 8 * 7588, "none", "7588"),
        ("m1_yearly/m1_yearly_dataset.tsf", 181, 4515, "YS-JAN", "2000-01-01"),
        ("air_passengers/airline-passengers.csv", 1, 144, "MS", "1961-01-01"),
        ("ett/ETTh1.csv", 7, 7 * 17420, "h", "2018-06-26 20:00:00"),
        ("m5_small/m5_sales_exog_small.csv", 8, 8 * 1969, "D", "2016-06-20"),
    ],
)
def test_files_need_no_flags(real_data, file, count, steps, frequency, following):
    panel = read(real_data / file)
    assert (len(panel), np.isfinite(panel.target).sum()) == (count, steps)
    assert (panel.reading.frequency, next_times(panel, 1)) == (frequency, [following])


def test_electricity_prices_with_their_future(real_data):
    future = real_data / "epf_short/electricity-short-future-ex-vars.csv"
    panel = read(real_data / "epf_short/electricity-short-with-ex-vars.csv", 24, future)
    panel.require_future(24)
    expected = pd.read_csv(future).query("unique_id == 'FR'").Exogenous2.tolist()
    assert by_name(panel, "Exogenous2")["FR"][1680:] == expected


def test_bike_rentals_have_a_date_and_an_hour(real_data):
    panel = read(real_data / "bike_sharing/hour.csv", target="cnt", absent="zero")
    assert (panel.lengths[0], (panel.target == 0).sum()) == (731 * 24, 165)
