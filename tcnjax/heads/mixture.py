"""Mixtures of a location-scale family, one for each channel, and the Gaussian one."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special, stats
from jaxtyping import Array, ArrayLike

from tcnjax.arrays import require_positive
from tcnjax.heads.base import Head, Sampling, aligned
from tcnjax.heads.distribution import Distribution, checked_levels, positive
from tcnjax.heads.fitting import best_constant, moments, representatives, weighted_quantiles

_BISECTIONS = 48


class Mixture(Distribution):
    """Components lie along the last axis of each field, after the channels."""

    logits: Array
    means: Array
    scales: Array

    def average(self, values: Array) -> Array:
        """Over the components, by their weights."""
        return (jax.nn.softmax(self.logits) * values).sum(axis=-1)

    def log_average(self, log_values: Array) -> Array:
        return jax.nn.logsumexp(jax.nn.log_softmax(self.logits) + log_values, axis=-1)

    def draw(self, noise: tuple[Array, Array], sampling: Sampling, blur: float = 0.0) -> Array:
        """Raises each component to the power `1 / temperature`: zero picks the tallest peak.

        Args:
            noise: A Gumbel draw for each component, and one draw from the standard family.
            blur: The scale below which a peak grows no taller.
        """
        (gumbel, standard), temperature = noise, sampling.temperature_alone()
        rank = self.logits + (temperature - 1) * jnp.log(self.scales + blur) + temperature * gumbel
        values = self.means + jnp.sqrt(temperature) * self.scales * standard[..., None]
        return jnp.take_along_axis(values, rank.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]

    def bisect(self, levels: Sequence[float], cdf: Callable, inverse: Callable) -> Array:
        """Quantiles, given the standard family's distribution function and its inverse."""
        wanted = aligned(checked_levels(levels), self.means)
        each = jax.tree.map(lambda x: x[..., None, :], self)

        def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = (low + high) / 2
            below = each.average(cdf((middle[..., None] - each.means) / each.scales)) < wanted
            return jnp.where(below, middle, low), jnp.where(below, high, middle)

        # A mixture's quantile lies among those of its components.
        own = each.means + each.scales * inverse(wanted)[..., None]
        return jax.lax.fori_loop(0, _BISECTIONS, halve, (own.min(axis=-1), own.max(axis=-1)))[1]


class Normals(Mixture):
    """A mixture of Gaussians."""

    @property
    def mean(self) -> Array:
        return self.average(self.means)

    def point(self) -> Array:
        return self.mean

    def channel_log_prob(self, targets: Array) -> Array:
        standard = (targets[..., None] - self.means) / self.scales
        return self.log_average(stats.norm.logpdf(standard) - jnp.log(self.scales))

    def sample(self, noise: tuple[Array, Array], sampling: Sampling) -> Array:
        return self.draw(noise, sampling)

    def quantile(self, levels: Sequence[float]) -> Array:
        return self.bisect(levels, special.ndtr, special.ndtri)

    def rescaled(self, scale: ArrayLike, shift: ArrayLike = 0.0) -> "Normals":
        scale, shift = (aligned(jnp.expand_dims(x, -1), self.means) for x in (scale, shift))
        return Normals(self.logits, self.means * scale + shift, self.scales * scale)


class GaussianMixture(Head):
    """Predicts a mixture of `components` Gaussians for each of `size` real numbers."""

    components: int = 5

    def __post_init__(self) -> None:
        require_positive(components=self.components)
        super().__post_init__()

    @nn.compact
    def __call__(self, features: Array) -> Normals:
        logits, means, scales = self.project_parts(features, 3, self.components)
        # Components that start alike get the same gradient, and are slow to part.
        return Normals(logits, means + aligned(3 * self._shares - 1.5, means), positive(scales))

    @nn.nowrap
    def noise(self, key: Array) -> tuple[Array, Array]:
        return mixture_noise(key, jax.random.normal, self.size, self.components)

    @nn.nowrap
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> Normals:
        mean, deviation = moments(targets, weights)
        means = weighted_quantiles((targets - mean) / deviation, weights, self._shares)

        def build(logits: Array, means: Array, scales: Array) -> Normals:
            return Normals(logits, means, positive(scales, 1e-3)).rescaled(deviation, mean)

        zeros = jnp.zeros_like(means)
        return best_constant(build, (zeros, means, zeros), representatives(targets, weights))

    @property
    def _shares(self) -> np.ndarray:
        return (np.arange(self.components, dtype=np.float32) + 0.5) / self.components


def mixture_noise(key: Array, family: Callable, size: int, components: int) -> tuple[Array, Array]:
    """What `Mixture.draw` takes."""
    choice, value = jax.random.split(key)
    return jax.random.gumbel(choice, (size, components)), family(value, (size,))
