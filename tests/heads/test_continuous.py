import jax
import numpy as np
import pytest
import scipy.stats

from tcnjax.heads import Gaussian, GaussianMixture, StudentT
from tcnjax.heads.location_scale import Normal, Student
from tcnjax.heads.mixture import Normals
from tests.heads.support import LEVELS, assert_follows, floats, log_probs, sampler

WEIGHTS, MEANS, SCALES = [0.5, 0.2, 0.3], [-4.0, 0.5, 3.0], [1.0, 0.1, 0.4]
NORMALS = Normals(*floats(np.log([WEIGHTS]) + 7, [MEANS], [SCALES]))
DRAW = {
    Normal: sampler(Gaussian(1)),
    Student: sampler(StudentT(1)),
    Normals: sampler(GaussianMixture(1, 3)),
}


class Mixed:
    def __init__(self, weights, scales):
        self.weights, self.parts = weights, scipy.stats.norm(MEANS, scales)

    def logpdf(self, x):
        return scipy.special.logsumexp(self.parts.logpdf(x[:, None]), axis=1, b=self.weights)

    def cdf(self, x):
        return self.parts.cdf(x[:, None]) @ self.weights

    def mean(self):
        return np.dot(self.weights, MEANS)


CASES = {
    "gaussian": (Normal(*floats([1.5], [0.7])), scipy.stats.norm(1.5, 0.7)),
    "mixture": (NORMALS, Mixed(WEIGHTS, SCALES)),
} | {
    f"t-{df}": (Student(*floats([1.5], [0.7], [df])), scipy.stats.t(df, 1.5, 0.7))
    for df in (2.0, 7.5, 1e3, 1e7)
}


@pytest.mark.parametrize(("prediction", "reference"), CASES.values(), ids=CASES)
def test_density_samples_and_quantiles_match_scipy(prediction, reference):
    x = np.sinh(np.linspace(-8, 8, 8001)).astype(np.float32)
    log_p = np.float64(log_probs(prediction, x[:, None]))
    np.testing.assert_allclose(log_p, reference.logpdf(np.float64(x)), rtol=5e-6, atol=5e-6)
    assert np.trapezoid(np.exp(log_p), x) == pytest.approx(1, abs=1e-4)
    assert_follows(DRAW[type(prediction)](prediction)[:, 0], reference.cdf)
    quantiles = jax.jit(lambda p: p.quantile(LEVELS))(prediction)
    np.testing.assert_allclose(reference.cdf(np.float64(quantiles[0])), LEVELS, atol=1e-5)
    np.testing.assert_allclose(prediction.mean, reference.mean(), rtol=1e-5)


def test_temperature_raises_the_density_to_a_power():
    gaussian = CASES["gaussian"][0]
    assert_follows(DRAW[Normal](gaussian, 0.25)[:, 0], scipy.stats.norm(1.5, 0.35).cdf)
    weights = np.square(WEIGHTS) / SCALES
    squared = Mixed(weights / weights.sum(), np.multiply(SCALES, 0.5**0.5))
    assert_follows(DRAW[Normals](NORMALS, 0.5)[:, 0], squared.cdf)


@pytest.mark.parametrize(("name", "mode"), [("gaussian", 1.5), ("t-2.0", 1.5), ("mixture", 0.5)])
def test_temperature_zero_gives_the_likeliest_value(name, mode):
    prediction = CASES[name][0]
    assert (DRAW[type(prediction)](prediction, 0.0) == mode).all()
