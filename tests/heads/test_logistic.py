import jax
import numpy as np
import pytest
import scipy.stats

from tcnjax import mu_law
from tcnjax.heads import LogisticMixture, MuLawMixture, Sampling
from tcnjax.heads.logistic import Logistics, MuLawLogistics
from tcnjax.heads.mixture import Mixture
from tests.heads.support import LEVELS, assert_follows, floats, log_probs, sampler

WEIGHTS = np.array([0.5, 0.2, 0.3])
CASES = {
    "plain": floats([-0.6, 0.01, 0.95], [0.2, 0.003, 0.05]),
    "tiny scales": floats([-1.0, 0.0123, 1.0], [1e-7, 1e-5, 1e-7]),
    "beyond the ends": floats([-3.0, 0.0, 2.0], [0.5, 50.0, 0.3]),
}
each_case = pytest.mark.parametrize(("means", "scales"), CASES.values(), ids=CASES)
draw_values, draw_tokens = sampler(LogisticMixture(1, 3)), sampler(MuLawMixture(256, 3))


def masses(edges, means, scales):
    """Differences of SciPy's distribution function, taken from the nearer tail."""
    edges = np.concatenate([[-np.inf], edges, [np.inf]])[:, None]
    parts = scipy.stats.logistic(np.float64(means), np.float64(scales))
    rising, falling = np.diff(parts.cdf(edges), axis=0), -np.diff(parts.sf(edges), axis=0)
    return np.where(edges[1:] < means, rising, falling) @ WEIGHTS


@jax.jit
def summaries(prediction):
    return (
        prediction.point(),
        prediction.sample(np.float32(0.9), Sampling(top_k=1)),
        prediction.mean,
    )


def assert_matches(log_p, expected, tolerance):
    assert np.isfinite(log_p).all()
    assert np.exp(np.float64(log_p)).sum() == pytest.approx(1, abs=1e-5)
    known = expected > 1e-250
    np.testing.assert_allclose(
        log_p[known], np.log(expected[known]), rtol=tolerance, atol=tolerance
    )


@each_case
@pytest.mark.parametrize("levels", [256, 65536])
def test_even_levels_are_a_distribution_that_samples_follow(levels, means, scales):
    prediction = Logistics(*floats(np.log([WEIGHTS]), [means], [scales]), levels)
    values = np.linspace(-1, 1, levels)
    expected = masses((values[1:] + values[:-1]) / 2, means, scales)
    assert_matches(np.asarray(log_probs(prediction, np.float32(values[:, None]))), expected, 2e-4)

    drawn = (draw_values(prediction)[:, 0] + 1) / 2 * (levels - 1)
    np.testing.assert_allclose(drawn, drawn.round(), atol=0.01)
    assert_follows(drawn.round().astype(int), expected.cumsum().take)
    assert prediction.mean[0] == pytest.approx(expected @ values, abs=1 / levels)


def test_quantiles_are_levels():
    means, scales = CASES["plain"]
    prediction = Logistics(*floats(np.log([WEIGHTS]), [means], [scales]), 256)
    values = np.linspace(-1, 1, 256)
    below = masses((values[1:] + values[:-1]) / 2, means, scales).cumsum()
    quantiles = jax.jit(lambda p: p.quantile(LEVELS))(prediction)[0]
    np.testing.assert_allclose(quantiles, values[np.searchsorted(below, LEVELS)], atol=1e-6)


def test_a_narrow_but_light_component_is_not_the_likeliest():
    fields = floats(np.log([[0.98, 0.01, 0.01]]), [[0.2, -0.5, 0.7]], [[0.005, 1e-7, 1e-7]])
    np.testing.assert_allclose(draw_values(Logistics(*fields, 256), 0.0), 0.2, atol=1e-6)


@each_case
def test_mu_law_tokens_are_a_distribution_that_samples_follow(means, scales):
    prediction = MuLawLogistics(Mixture(*floats(np.log(WEIGHTS), means, scales)), 256)
    companded = (np.arange(255) + 0.5) * 2 / 255 - 1
    expected = masses(np.sign(companded) * (256 ** np.abs(companded) - 1) / 255, means, scales)
    assert_matches(np.asarray(log_probs(prediction, np.arange(256))), expected, 2e-4)
    assert_follows(draw_tokens(prediction).astype(int), expected.cumsum().take)
    assert (draw_tokens(prediction, 0.0) == expected.argmax()).all()
    point, top, mean = summaries(prediction)
    assert point == top == expected.argmax()
    assert mean == pytest.approx(expected @ mu_law.decode(np.arange(256)), abs=1e-5)


def test_mu_law_bins_are_those_of_the_codec():
    values = np.float32([-0.9, -0.03, -1e-4, 2e-3, 0.4])[:, None]
    prediction = MuLawLogistics(Mixture(0 * values, values, 0 * values + 1e-7), 256)
    tokens = mu_law.encode(values[:, 0])
    np.testing.assert_allclose(jax.jit(prediction.log_prob)(tokens), 0, atol=1e-4)
    assert np.isnan(jax.jit(prediction.log_prob)(tokens + 256)).all()
