"""A sales export has no row, and so no covariates, where nothing was sold."""

import numpy as np
import pandas as pd
import pytest

from tcnjax.series import Reading, to_panel

SKUS, WEEKS = 40, 60


@pytest.fixture
def complete():
    rng, shape = np.random.default_rng(0), (SKUS, WEEKS)
    sales = rng.poisson(0.5, shape)
    sales[:, [0, -1]] = 1
    return pd.DataFrame(
        {
            "sku": np.repeat(np.arange(SKUS), WEEKS),
            "week": np.tile(pd.date_range("2024-01-01", periods=WEEKS, freq="W-MON"), SKUS),
            "sales": sales.ravel(),
            "event": np.tile(rng.choice(["fair", None], WEEKS), SKUS),
            "list_price": (np.arange(WEEKS) > rng.integers(WEEKS, size=(SKUS, 1))).ravel() + 2.0,
            "promotion": rng.random(SKUS * WEEKS) < 0.2,
        }
    )


def read(complete, known, future=None):
    export = complete[complete["sales"] > 0]
    return to_panel(export, Reading(known=known, absent="zero"), 1, future).covariates[known]


def test_what_all_series_share_comes_from_the_others(complete):
    np.testing.assert_array_equal(pd.isna(read(complete, "event")), complete["event"].isna())


def test_a_rare_change_falls_halfway_between_two_sales(complete):
    prices = read(complete, "list_price").reshape(SKUS, WEEKS)
    assert (prices.ravel() == complete["list_price"]).mean() > 0.98
    sold = complete["sales"].to_numpy().reshape(SKUS, WEEKS)[:, 1:] > 0
    assert sold[np.diff(prices) != 0].mean() < 0.6


def test_what_changes_often_has_to_be_given_for_every_date(complete):
    with pytest.raises(ValueError, match=r"'promotion' has no value at [\d,]+ absent .* --future"):
        read(complete, "promotion")
    given = read(complete, "promotion", complete[["sku", "week", "promotion"]])
    np.testing.assert_array_equal(given, complete["promotion"])


def test_a_return_does_not_hide_that_rows_are_absent(complete):
    complete.loc[0, "sales"] = -1
    with pytest.raises(ValueError, match="--absent zero"):
        to_panel(complete[complete["sales"] != 0], Reading(), 1)


def test_a_static_column_joins_the_id_only_if_it_is_needed(complete):
    one = complete.assign(region="north")
    both = pd.concat([one, one.assign(region="south")])
    assert to_panel(one, Reading(static="region"), 1).names[0] == "0"
    assert to_panel(both, Reading(static="region"), 1).names[0] in ("0/north", "north/0")
