"""Draws from a prediction, and tests of fit."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

from tcnjax.heads import Sampling

DRAWS = 40_000
LEVELS = (0.02, 0.3, 0.5, 0.9)
SIGNIFICANCE = 1e-4


def floats(*values):
    return [np.asarray(value, np.float32) for value in values]


def repeated(prediction, count):
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (count, *x.shape)), prediction)


@jax.jit
def log_probs(prediction, targets):
    return repeated(prediction, len(targets)).log_prob(targets)


def sampler(head):
    """Draws many times from a prediction that has no leading axes."""

    @jax.jit
    def draw(prediction, temperature=1.0):
        noise = jax.vmap(head.noise)(jax.random.split(jax.random.key(0), DRAWS))
        return repeated(prediction, DRAWS).sample(noise, Sampling(temperature))

    return lambda prediction, temperature=1.0: np.float64(draw(prediction, temperature))


def assert_follows(samples, cdf):
    """A chi-square test over cells cut at the samples' quantiles, so it suits counts too."""
    cuts = np.unique(np.quantile(samples, np.linspace(0.002, 0.998, 60), method="lower"))
    cuts = cuts[cdf(cuts) < 1 - 1e-4]
    observed = np.bincount(np.searchsorted(cuts, samples), minlength=len(cuts) + 1)
    expected = np.diff([0, *cdf(cuts), 1]) * len(samples)
    assert scipy.stats.chisquare(observed, expected).pvalue > SIGNIFICANCE
