"""The Gaussian, and Student's t for targets with outliers."""

import math
from collections.abc import Sequence
from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special, stats
from jaxtyping import Array, ArrayLike

from tcnjax.heads.base import Head, Sampling, aligned
from tcnjax.heads.distribution import Distribution, checked_levels, positive, quantiles_on_host
from tcnjax.heads.fitting import best_constant, moments, representatives, weighted_quantiles
from tcnjax.heads.special import stirling_error


class LocationScale(Distribution):
    """`mean + scale * z`, for a symmetric `z`. A temperature multiplies the variance."""

    mean: Array
    scale: Array

    def point(self) -> Array:
        return self.mean

    def channel_log_prob(self, targets: Array) -> Array:
        return self._log_density((targets - self.mean) / self.scale) - jnp.log(self.scale)

    def sample(self, noise: Array, sampling: Sampling) -> Array:
        return self.mean + jnp.sqrt(sampling.temperature_alone()) * self.scale * self._draw(noise)

    def quantile(self, levels: Sequence[float]) -> Array:
        return self.mean[..., None] + self.scale[..., None] * self._quantile(levels)

    def rescaled(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> Self:
        return self.replace(mean=self.mean * scale + shift, scale=self.scale * scale)

    def _log_density(self, z: Array) -> Array:
        raise NotImplementedError

    def _draw(self, noise: Array) -> Array:
        raise NotImplementedError

    def _quantile(self, levels: Sequence[float]) -> Array:
        raise NotImplementedError


class Normal(LocationScale):
    """A Gaussian whose standard deviation is `scale`."""

    def _log_density(self, z: Array) -> Array:
        return stats.norm.logpdf(z)

    def _draw(self, noise: Array) -> Array:
        return noise

    def _quantile(self, levels: Sequence[float]) -> Array:
        return special.ndtri(aligned(checked_levels(levels), self.mean[..., None]))


class Student(LocationScale):
    """Student's t with `df` degrees of freedom."""

    df: Array

    def _log_density(self, z: Array) -> Array:
        # The log-gammas of `stats.t.logpdf` cancel as the tails grow light.
        half = self.df / 2
        gammas = stirling_error(half + 0.5) - stirling_error(half) + half * jnp.log1p(1 / self.df)
        return (
            gammas - math.log(2 * math.pi * math.e) / 2 - (half + 0.5) * jnp.log1p(z**2 / self.df)
        )

    def _draw(self, noise: Array) -> Array:
        """The polar method, which is exact without rejection."""
        exponential, cosine = noise[..., 0], noise[..., 1]
        return jnp.sqrt(self.df * jnp.expm1(2 * exponential / self.df)) * cosine

    def _quantile(self, levels: Sequence[float]) -> Array:
        from scipy.stats import t  # Slow to import, and seldom needed.

        return quantiles_on_host(t.ppf, levels, self.df)


class Gaussian(Head):
    """Predicts the mean and the standard deviation of `size` real numbers."""

    @nn.compact
    def __call__(self, features: Array) -> Normal:
        mean, scale = self.project_parts(features, 2)
        return Normal(mean, positive(scale))

    @nn.nowrap
    def noise(self, key: Array) -> Array:
        return jax.random.normal(key, (self.size,))

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Normal:
        return Normal(*moments(targets, weights))


class StudentT(Head):
    """Predicts Student's t for `size` real numbers, with more than two degrees of freedom."""

    @nn.compact
    def __call__(self, features: Array) -> Student:
        return _student(*self.project_parts(features, 3))

    @nn.nowrap
    def noise(self, key: Array) -> Array:
        radius, angle = jax.random.uniform(key, (2, self.size))
        return jnp.stack([-jnp.log1p(-radius), jnp.cos(jnp.pi * angle)], axis=-1)

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Student:
        median = weighted_quantiles(targets, weights, [0.5])[..., 0]
        points = representatives(targets, weights)
        spread = jnp.maximum(jnp.abs(points - median).mean(axis=0, keepdims=True), 1e-6)
        start = (jnp.zeros_like(median),) * 3
        return best_constant(lambda *raw: _student(*raw).rescaled(spread, median), start, points)


def _student(mean: Array, scale: Array, df: Array) -> Student:
    return Student(mean, positive(scale), positive(df, floor=2.0))
