import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tcnjax
from tcnjax.forecast.network import Covariates, Network
from tcnjax.forecast.smoothers import OFFSET_RATES, Smoothers
from tests.support import assert_close, normal, randomized


def running_mean(values, rate):
    """Exponential smoothing that starts as a plain mean."""
    mean = 0.0
    for count, value in enumerate(values, 1):
        mean += max(rate, 1 / count) * (value - mean)
    return mean


def reference(y, period, profile_rate, offset_rate):
    """The forecast of the step after `y`, straight from the definition."""

    def profile(t):
        earlier = [v for v in y[t % period : t : period] if not np.isnan(v)]
        return (
            0.0 if not profile_rate else running_mean(earlier, profile_rate) if earlier else np.nan
        )

    misses = np.array([y[t] - profile(t) for t in range(len(y))])
    forecast = profile(len(y)) + running_mean(misses[~np.isnan(misses)], offset_rate)
    return y[~np.isnan(y)][-1] if np.isnan(forecast) else forecast


follow = jax.jit(Smoothers((4,)).follow)


@given(st.integers(0, 1000), st.integers(0, 22), st.sampled_from([0, 0.3]))
def test_smoothers_match_their_definition(seed, start, missing):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(24) < missing, np.nan, rng.normal(size=24))
    y[:start], y[start] = np.nan, 1
    profiles = [(1, 0), (1, 1), (4, 1), (4, 0.3)]
    expected = [reference(y, *profile, rate) for profile in profiles for rate in OFFSET_RATES]
    np.testing.assert_allclose(follow(y[None])[0].forecasts[0, -1], expected, atol=1e-5)


@pytest.mark.parametrize("head", [tcnjax.heads.StudentT(1), tcnjax.heads.NegativeBinomial(1)])
def test_decoding_is_the_parallel_pass_fed_its_own_means(head, monkeypatch):
    monkeypatch.setattr(Smoothers, "at_origin", lambda _, state: state)  # No ceiling on errors.
    body = tcnjax.WaveNet(3, 4, 6)
    network = Network(body, head, conditioner=Covariates(levels=3), seasons=(4,), central=True)
    prompt = np.abs(normal(3, 12, 1)) * 3
    prompt[0, :9] = prompt[1, 7] = np.nan
    known = normal(3, 32, 2), np.random.default_rng(0).integers(3, size=(3, 32, 1))
    variables = randomized(network, normal(3, 32, 1), conditioning=known)
    variables = jax.tree.map(lambda x: x / 2, variables)
    new = tcnjax.generate(network, variables, jax.random.key(0), prompt, 20, conditioning=known)
    whole = np.concatenate([prompt, new], axis=1)
    parallel = jax.jit(lambda x: network.apply(variables, x, conditioning=known, last=20).point())
    assert_close(new, parallel(whole), 1e-4)
