import jax
import numpy as np
import pytest
import scipy.stats

from tcnjax.heads import NegativeBinomial
from tcnjax.heads.count_sampling import poisson
from tcnjax.heads.negative_binomial import Counts
from tests.heads.support import DRAWS, LEVELS, assert_follows, floats, log_probs, sampler

draw = sampler(NegativeBinomial(1))
means = pytest.mark.parametrize("mean", [0.01, 1, 9, 30, 1e4, 1e8])
dispersions = pytest.mark.parametrize("dispersion", [20, 1, 0.1, 1e-4, 1e-8])


def pair(mean, dispersion):
    prediction = Counts(*floats([mean], [dispersion]))
    mean, dispersion = float(prediction.mean[0]), float(prediction.dispersion[0])
    return prediction, scipy.stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion))


@means
@dispersions
def test_probabilities_and_samples_match_scipy(mean, dispersion):
    prediction, reference = pair(mean, dispersion)
    near = reference.ppf([1e-6, 0.01, 0.2, 0.5, 0.8, 0.99, 1 - 1e-6])
    counts = np.float32([0, 1, 2, 5, *near])
    expected = reference.logpmf(np.float64(counts))
    np.testing.assert_allclose(log_probs(prediction, counts[:, None]), expected, 2e-5, 2e-5)

    samples = draw(prediction)[:, 0]
    assert (samples == samples.round()).all()
    assert_follows(samples, reference.cdf)
    variance, kurtosis = reference.stats("vk")
    assert abs(samples.mean() - mean) < 4 * np.sqrt(variance / DRAWS)
    assert abs(samples.var() / variance - 1) < 4 * np.sqrt((kurtosis + 2) / DRAWS)


@pytest.mark.parametrize(("mean", "dispersion"), [(0.01, 20), (9, 1), (1e4, 1e-8)])
def test_probabilities_sum_to_one(mean, dispersion):
    counts = np.arange(-1, 20_000, dtype=np.float32)[:, None]
    mass = np.exp(np.float64(log_probs(pair(mean, dispersion)[0], counts)))
    assert mass.sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("rate", [0, 0.01, 3, 9.99, 10, 14, 300, 1e5])
def test_the_poisson_inverse_is_exact_but_for_one_draw_in_ten_thousand(rate):
    above = (np.arange(100_000) + 0.5) / 100_000
    noise = floats(scipy.stats.norm.isf(above), above)
    counts = np.float64(jax.jit(poisson)(np.full(len(above), rate, np.float32), tuple(noise)))
    values = np.unique(counts)
    found = np.searchsorted(np.sort(counts), values, side="right") / len(counts)
    assert np.abs(found - scipy.stats.poisson.cdf(values, rate)).max() < 1e-4


@pytest.mark.parametrize(("mean", "dispersion"), [(0.3, 2), (30.5, 0.1), (7.5, 1e-8)])
def test_mode_and_quantiles(mean, dispersion):
    prediction, reference = pair(mean, dispersion)
    assert (draw(prediction, 0.0) == reference.pmf(np.arange(100)).argmax()).all()
    np.testing.assert_array_equal(prediction.quantile(LEVELS)[0], reference.ppf(LEVELS))


def test_rare_sales_stay_finite_at_extreme_outputs():
    sales = np.where(np.arange(365) % 30 == 15, 80, 0).astype(np.float32)[:, None]
    head = NegativeBinomial(1)

    def predict(outputs, *steps):
        params = {"projection": {"kernel": np.zeros((1, 2), np.float32), "bias": outputs}}
        return head.apply({"params": params}, np.zeros((*steps, 1), np.float32))

    loss = jax.jit(jax.value_and_grad(lambda o: predict(o, 365).scores(sales)["loss"].mean()))
    for outputs in np.float32([[-100, -100], [-100, 100], [100, -100], [100, 100]]):
        results = [*loss(outputs), draw(predict(outputs))]
        assert all(np.isfinite(result).all() for result in results)
    assert head.constant(sales, np.ones(365)).mean == pytest.approx(sales.mean())


@pytest.mark.parametrize("scale", [0.3, 1, 1000])
def test_rescaling_changes_the_mean_alone(scale):
    scaled = pair(4, 0.5)[0].rescaled(scale, shift=17.0)
    np.testing.assert_array_equal(scaled.mean, np.float32(4 * scale))
    np.testing.assert_array_equal(scaled.dispersion, 0.5)
    assert_follows(draw(scaled)[:, 0], pair(4 * scale, 0.5)[1].cdf)


@pytest.mark.parametrize("wrong", [-1, 2.5, np.nan, np.inf])
def test_targets_that_are_not_counts_are_refused(wrong):
    head = NegativeBinomial(1)
    assert head.fitted(lambda: np.array([[0.0], [3.0]])) == head
    with pytest.raises(ValueError, match=f"one target is {wrong}"):
        head.fitted(lambda: np.array([[0.0], [wrong]]))
