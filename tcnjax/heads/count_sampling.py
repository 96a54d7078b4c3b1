"""Gamma and Poisson draws from a fixed amount of noise.

JAX's own samplers loop until they accept, which would stall the decoder's loop.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tcnjax.heads.base import aligned
from tcnjax.heads.special import log_shortfall

_TRIALS = 6
"""Each is accepted 19 times in 20 or more, so all fail in under 2e-8 of draws."""
_SUMMED_BELOW = 10.0
_COUNTS = np.arange(1, 33, dtype=np.float32)
"""At the rate above, larger counts have a probability under 1e-8."""
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in _COUNTS], np.float32)


def gamma_noise(key: Array, size: int) -> tuple[Array, Array]:
    first, second = jax.random.split(key)
    normal = jax.random.normal(first, (size, _TRIALS))
    return normal, jax.random.exponential(second, (size, _TRIALS + 1))


def unit_gamma(shape: Array, noise: tuple[Array, Array]) -> Array:
    """A gamma draw of mean one, by the method of Marsaglia and Tsang (2000).

    The method needs a shape of one or more, so it draws for `shape + 1` and shrinks the result.
    """
    normal, exponential = noise
    d = shape[..., None] + 2 / 3
    y = normal * jax.lax.rsqrt(9 * d)
    cube = (1 + y) ** 3
    penalty = d * log_shortfall(cube, y * (3 + y * (3 + y))) - normal**2 / 2
    accepted = jnp.where((cube > 0) & (penalty < exponential[..., :-1]), cube, 0)
    chosen = jnp.ones_like(shape)
    for trial in jnp.unstack(accepted, axis=-1):
        chosen = jnp.where(trial > 0, trial, chosen)
    return chosen * (d[..., 0] / shape) * jnp.exp(-exponential[..., -1] / shape)


def poisson_noise(key: Array, size: int) -> tuple[Array, Array]:
    """A normal draw, and the probability above it."""
    normal = jax.random.normal(key, (size,))
    return normal, jax.scipy.special.ndtr(-normal)


def poisson(rate: Array, noise: tuple[Array, Array]) -> Array:
    """Inverts the distribution function: by summing it, or for large rates by its expansion."""
    w, above = noise
    small = jnp.minimum(rate, _SUMMED_BELOW)[..., None]
    mass = jnp.exp(
        aligned(_COUNTS, small) * jnp.log(small) - small - aligned(_LOG_FACTORIALS, small)
    )
    # Summed from the top, since a sum from zero can stall just short of one.
    at_least = jax.lax.cumsum(mass, axis=mass.ndim - 1, reverse=True)
    summed = (at_least > above[..., None]).sum(axis=-1, dtype=rate.dtype)

    root, square = jnp.sqrt(jnp.maximum(rate, _SUMMED_BELOW)), w * w
    correction = (square * (7 / 810 + square / 270) - 8 / 405) / root - w * (2 + square) / 72
    expanded = jnp.floor(rate + (root * w + (2 + square) / 6 + correction / root))
    return jnp.where(rate < _SUMMED_BELOW, summed, jnp.maximum(expanded, 0))
