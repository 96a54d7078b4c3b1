import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tcnjax.forecast import calibration, seasons
from tcnjax.forecast.covariates import SERIES
from tcnjax.forecast.settings import Choices, Settings
from tcnjax.forecast.spikes import lone_spikes
from tcnjax.forecast.windows import Reader, Windows
from tcnjax.series import Reading, to_panel

TIME = np.arange(600)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def chosen(data, horizon=4):
    panel = to_panel(data, Reading(), horizon)
    return panel, Settings.of(panel, panel.lengths, Choices(horizon))


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [
        *[("min", [60, 1440]), ("15min", [96, 672]), ("h", [24, 168]), ("D", [7]), ("B", [5])],
        *[("W-MON", [52]), ("ME", [12]), ("QS", [4]), ("YS", []), ("none", [])],
    ],
)
def test_seasons_of_the_calendar(frequency, expected):
    assert seasons.of_calendar(frequency) == expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("period", [2, 7, 12, 24, 52])
def test_seasons_of_the_values(period, seed):
    pattern = 2 * np.cos(2 * np.pi * TIME / period) + 0.01 * TIME
    assert seasons.of_values(pattern + 0.4 * noise(1, 600, seed=seed)) == [period]


@pytest.mark.parametrize("seed", range(5))
def test_noise_walks_and_lines_have_no_season(seed):
    for values in (noise(1, 600, seed=seed), noise(8, 600, seed=seed).cumsum(1), 0.1 * TIME[None]):
        assert seasons.of_values(values) == []


def test_m4_hourly_has_days_and_weeks_without_dates(real_data):
    _, settings = chosen(real_data / "m4_hourly" / "Hourly-train.csv", 48)
    assert (settings.seasons, settings.counts) == ((24, 168), False)


@pytest.mark.parametrize(
    ("values", "counts"),
    [
        (np.random.default_rng(0).poisson(0.2, 200), True),
        (np.random.default_rng(0).poisson(500, 200), True),
        (np.append(np.random.default_rng(0).poisson(0.5, 200), -1), True),
        (np.zeros(20), True),
        (np.full(20, 7), False),
        (np.round(1000 + noise(200).cumsum()), False),
        (np.round(3 * noise(200)), False),
        (np.abs(noise(200)), False),
    ],
)
def test_the_head_suits_the_values(values, counts):
    assert chosen(values)[1].counts == counts


def test_only_long_series_get_a_vector_of_their_own():
    _, settings = chosen([noise(600), noise(30), noise(700)])
    assert settings.vocabulary.levels == {SERIES: ("0", "2")}


def test_a_calendar_cycle_needs_several_turns():
    frame = pd.DataFrame(
        {"ds": pd.date_range("2024-01-01", periods=600, freq="h"), "y": noise(600)}
    )
    assert chosen(frame)[1].vocabulary.cycles == ("day", "week")


def test_a_spike_that_comes_every_year_is_kept():
    values = 100 + noise(2, 30)
    values[0, [11, 23]] = values[1, [11, 20]] = 900
    assert np.argwhere(lone_spikes(values, (12,))).tolist() == [[1, 11], [1, 20]]


def test_training_and_validation_share_no_step_and_miss_none():
    panel, settings = chosen([np.arange(n) * 9.0 % 1000 + 1000 * n for n in (1, 5, 40, 111)])
    middle = settings.training_ends(panel.lengths)
    reader = Reader(panel, Settings(**vars(settings) | {"counts": True, "scored": 16}))

    def scored(windows, rng):
        batch = windows.take(np.arange(len(windows)), slice(None), rng)
        return batch.targets[batch.weights > 0].ravel().tolist()

    held_back = np.concatenate(
        [
            panel.target[a + m : b]
            for a, b, m in zip(panel.bounds, panel.bounds[1:], middle, strict=False)
        ]
    )
    assert scored(Windows(reader, middle, panel.lengths), None) == held_back.tolist()
    training = Windows(reader, 0 * middle, middle)
    seen = {value for seed in range(20) for value in scored(training, np.random.default_rng(seed))}
    assert seen == set(panel.target) - set(held_back) - set(panel.target[panel.bounds[:-1]])


def test_calibration_mends_intervals_that_grow_too_slowly():
    truth = np.linspace(1, 2, 16)
    paths, actual = noise(800, 100, 16), truth * noise(2, 800, 16, seed=1)
    factors = calibration.factors(calibration.misses(paths, actual[0], counts=False))
    low, high = np.quantile(
        calibration.stretched(paths, factors, False), (0.1, 0.9), axis=1, method="weibull"
    )
    np.testing.assert_allclose(
        ((low < actual[1]) & (actual[1] < high)).mean(axis=0), 0.8, atol=0.06
    )
    np.testing.assert_allclose(high.mean(axis=0) / stats.norm.ppf(0.9), truth, rtol=0.15)


def test_calibration_leaves_small_counts_alone():
    paths = np.random.default_rng(0).poisson(1, (50, 100, 4)).astype(float)
    assert calibration.factors(calibration.misses(paths, 9 * paths[:, 0], counts=True)) == (1,) * 4
