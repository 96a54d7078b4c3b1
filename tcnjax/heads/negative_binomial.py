"""Counts that vary more than a Poisson's."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from tcnjax.arrays import PyTree
from tcnjax.heads.base import Head, Sampling
from tcnjax.heads.count_sampling import gamma_noise, poisson, poisson_noise, unit_gamma
from tcnjax.heads.distribution import Distribution, positive, quantiles_on_host
from tcnjax.heads.fitting import best_constant, moments, representatives
from tcnjax.heads.special import log_shortfall, stirling_error

_FLOOR = 1e-9


class Counts(Distribution):
    """A negative binomial whose variance is `mean + dispersion * mean**2`."""

    mean: Array
    dispersion: Array

    def point(self) -> Array:
        return self.mean

    def channel_log_prob(self, targets: Array) -> Array:
        """The saddle-point form (Loader, 2000), in which no large terms cancel.

        A negative count has probability zero.
        """
        mean, r = self.mean, 1 / self.dispersion
        k = jnp.where(targets <= 0, 1, targets).astype(mean.dtype)
        ratio, excess = (k + r) / (mean + r), (k - mean) / (mean + r)
        of_positive = (
            stirling_error(k + r)
            - stirling_error(k)
            - stirling_error(r)
            - r * log_shortfall(ratio, excess)
            - k * log_shortfall(ratio * (mean / k), -excess * (r / k))
            - (jnp.log(2 * jnp.pi * k) + jnp.log1p(k * self.dispersion)) / 2
        )
        of_zero = -r * jnp.log1p(mean * self.dispersion)
        log_prob = jnp.where(targets <= 0, of_zero, of_positive)
        return jnp.where(targets < 0, -jnp.inf, log_prob)

    def sample(self, noise: PyTree, sampling: Sampling) -> Array:
        """The distance from the likeliest count is multiplied by the root of the temperature."""
        count = poisson(self.mean * unit_gamma(1 / self.dispersion, noise[0]), noise[1])
        mode = jnp.floor(self.mean * jnp.maximum(1 - self.dispersion, 0))
        spread = jnp.sqrt(sampling.temperature_alone())
        return jnp.maximum(jnp.round(spread * count + (1 - spread) * mode), 0)

    def quantile(self, levels: Sequence[float]) -> Array:
        from scipy.stats import nbinom  # Slow to import, and seldom needed.

        def invert(levels: np.ndarray, mean: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
            return nbinom.ppf(levels, 1 / dispersion, 1 / (1 + mean * dispersion))

        return quantiles_on_host(invert, levels, self.mean, self.dispersion)

    def rescaled(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> "Counts":
        """Scales the mean alone and ignores `shift`: score the result on the raw counts."""
        return Counts(self.mean * scale, self.dispersion)


class NegativeBinomial(Head):
    """Predicts `size` counts, which are given and sampled as floats."""

    @nn.compact
    def __call__(self, features: Array) -> Counts:
        return Counts(*(positive(part, _FLOOR) for part in self.project_parts(features, 2)))

    @nn.nowrap
    def noise(self, key: Array) -> PyTree:
        first, second = jax.random.split(key)
        return gamma_noise(first, self.size), poisson_noise(second, self.size)

    @nn.nowrap
    def fitted(self, targets: Callable[[], np.ndarray]) -> "NegativeBinomial":
        values = targets()
        wrong = values[~np.isfinite(values) | (values < 0) | (values != np.floor(values))]
        if wrong.size:
            raise ValueError(
                f"a negative binomial predicts counts, but one target is {wrong[0]}: "
                "leave the targets unscaled, or use another head, such as student_t"
            )
        return self

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Counts:
        mean = moments(targets, weights)[0] + _FLOOR

        def build(raw: Array) -> Counts:
            return Counts(mean, jnp.exp(raw) + _FLOOR)

        return best_constant(build, (jnp.zeros_like(mean),), representatives(targets, weights))
