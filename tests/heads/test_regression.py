import jax
import numpy as np
import pytest

from tcnjax.heads import Binned, Quantiles
from tcnjax.heads.binned import Histogram
from tcnjax.heads.quantiles import Fan
from tcnjax.heads.regression import Median
from tests.heads.support import assert_follows, floats, log_probs, sampler
from tests.support import assert_close, compiled, normal, randomized

MASS = np.array([0.1, 0.4, 0.2, 0.3])
HISTOGRAM = Histogram(*floats(np.log([MASS]), [10], [2]))


def test_absolute_error():
    scores = Median(np.float32([[1, 2]])).scores(np.float32([[2, -1]]))
    assert_close(scores, {"loss": np.array([2]), "mae": np.array([2]), "mse": np.array([5])})


def test_pinball_loss_and_interpolation():
    fan = Fan(np.float32([[1, 2, 6]]), (0.1, 0.4, 0.8))
    assert fan.scores(np.float32([3]))["loss"] == pytest.approx((0.1 * 2 + 0.4 * 1 + 0.2 * 3) / 3)
    assert_close(fan.quantile([0.1, 0.25, 0.8]), np.array([[1, 1.5, 6]]))
    assert_close(fan.point(), np.array([3]))
    with pytest.raises(ValueError, match=r"levels from 0\.1 to 0\.8"):
        fan.quantile([0.9])


def test_quantiles_never_cross():
    head, features = Quantiles(2), 100 * normal(500, 4)
    assert (np.diff(compiled(head, randomized(head, features))(features).values) >= 0).all()


def test_bins_take_the_tails_and_samples_are_their_centres():
    targets = np.float32([[-1e30], [11], [12], [15.9], [17], [1e30]])
    assert_close(log_probs(HISTOGRAM, targets), np.log(MASS[[0, 0, 1, 2, 3, 3]]))
    samples = sampler(Binned(1, 4))(HISTOGRAM)[:, 0]
    assert set(samples) == {11, 13, 15, 17}
    assert_follows((samples.astype(int) - 11) // 2, MASS.cumsum().take)


def test_estimates_and_quantiles_of_bins():
    assert HISTOGRAM.point()[0] == pytest.approx(MASS @ [11, 13, 15, 17])
    assert HISTOGRAM.replace(estimate="mode").point()[0] == 13
    quantiles = jax.jit(lambda p: p.quantile([0.05, 0.5, 0.85]))(HISTOGRAM)
    assert_close(quantiles, np.array([[11, 14, 17]]))


def test_the_range_of_the_bins_is_fitted_once():
    targets = np.float32([[1, 0], [4, 0]])
    head = Binned(2).fitted(lambda: targets)
    assert (head.low, head.high) == ((1, -0.5), (4, 0.5))
    assert head.fitted(pytest.fail) == head
    assert Binned(2, low=-3.0).fitted(lambda: targets).low == -3
    with pytest.raises(ValueError, match="give low and high"):
        Binned(2).init(jax.random.key(0), targets)
